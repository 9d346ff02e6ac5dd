"""Prevalence monitoring for classified event streams."""
