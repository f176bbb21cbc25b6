"""Finding, loading and checking domains, their data and task files."""
