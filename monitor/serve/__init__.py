"""Metrics, the HTTP API, the status page and notifications."""
