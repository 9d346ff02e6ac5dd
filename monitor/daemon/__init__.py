"""Continuous operation: threads, the schedule, signals and systemd."""
