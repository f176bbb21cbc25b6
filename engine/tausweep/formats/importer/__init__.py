"""The importer turns another harness's results file into a run."""
