"""Getting started: writing a configuration from files, and checking one."""
