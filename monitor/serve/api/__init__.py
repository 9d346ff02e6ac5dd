"""The routes under /api/v1, with their parameters and answers."""
