"""Events that an application posts to the daemon."""
