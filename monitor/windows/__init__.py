"""Panes, their summaries and the windows made of them. Pure."""
