"""Where events come from: one protocol, one module per kind."""
