"""The source of kind `kafka`."""
