"""The parts of the file source: finding files, recognising them, and cutting them into records."""
