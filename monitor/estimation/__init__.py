"""From panes and labels to estimates, with a fitted reference. Pure."""
