"""These modules work out a run's cost, time and bottleneck."""
