"""`prevmon check`: try a configuration, and say what precision to expect."""
