"""A stand-in provider, for the demo, tests and benchmarks."""
