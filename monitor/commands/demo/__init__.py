"""The demo: real models, resampled streams with a scripted campaign and drift, and the daemon."""
