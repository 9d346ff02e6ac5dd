"""The source of kind `redis`."""
