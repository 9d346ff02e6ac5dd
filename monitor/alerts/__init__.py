"""Detectors and rules. Pure."""
