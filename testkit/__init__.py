"""What the tests and the benchmarks both need: projects, servers, feeds and faults."""
