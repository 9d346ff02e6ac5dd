"""Ingest, evaluation, alerting and recomputing, for a loaded configuration."""
