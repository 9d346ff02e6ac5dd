"""What the daemon serves over HTTP: metrics, probes, the JSON API and the status page."""
