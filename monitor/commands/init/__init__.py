"""`prevmon init`: write a configuration from a reference and some events."""
