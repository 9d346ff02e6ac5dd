"""What keeps a monitor from being live, for the API, the page and the metrics alike."""
