"""The `change` rule: the rate has moved."""
