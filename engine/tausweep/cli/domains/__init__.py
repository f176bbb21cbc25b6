"""The commands for domains, their tasks and their data."""
