"""The demo: a real model, a resampled stream with a scripted campaign, and the daemon."""
