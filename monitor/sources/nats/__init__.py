"""The source of kind `nats`."""
