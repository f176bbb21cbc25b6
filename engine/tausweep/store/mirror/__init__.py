"""A mirror is a run's copy in an object store."""
