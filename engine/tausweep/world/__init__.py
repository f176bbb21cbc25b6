"""Databases, tools, tasks and domains. No I/O and no async."""
