"""The checks before a run: `run --dry-run` and `run --probe`."""
