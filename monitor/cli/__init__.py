"""One module for each command. Each imports its work when it runs, so `--help` is quick."""
