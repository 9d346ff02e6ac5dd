"""Compare methods and windows, on labelled events or on shifts resampled from the reference."""
