"""Ray: the driver keeps the books and the run folder, and workers play the episodes."""
