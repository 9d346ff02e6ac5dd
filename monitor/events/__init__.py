"""Bytes to validated columnar batches, and the reference reader."""
