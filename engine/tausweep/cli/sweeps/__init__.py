"""The commands that run sweeps."""
