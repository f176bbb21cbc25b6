"""This layer holds databases, tools, tasks and domains. It does no I/O, and is not async."""
