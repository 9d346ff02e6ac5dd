"""What the kinds that read from a broker share."""
