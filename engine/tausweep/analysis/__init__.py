"""Statistics over stored runs. Reads the store only."""
