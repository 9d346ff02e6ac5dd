"""Which events to have labelled, with what probability, and the audit files. Pure."""
