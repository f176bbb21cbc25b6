"""Under Ray, the driver has the recorder and the run folder, and workers run the episodes."""
