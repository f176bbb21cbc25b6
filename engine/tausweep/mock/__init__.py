"""The mock is a simulated provider, for the demo, tests and benchmarks."""
