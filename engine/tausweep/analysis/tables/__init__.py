"""These modules read a run as arrays."""
