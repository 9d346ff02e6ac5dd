"""`prevmon replay`: read the sources again into a shadow monitor, and swap that in."""
