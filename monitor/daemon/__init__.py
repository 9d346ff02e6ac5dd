"""The ingest loop, evaluation, the schedule and signals."""
