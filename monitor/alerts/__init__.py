"""Alert rules and drift detectors. They are pure: no database, clock or network."""
