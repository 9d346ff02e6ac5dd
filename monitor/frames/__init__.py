"""`monitor.estimate`, `monitor.compare` and `monitor.history`: data frames in and out."""
