"""Reading the history, alerts and rejects, for the commands and the API alike."""
