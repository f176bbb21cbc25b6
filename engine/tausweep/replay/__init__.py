"""This package turns a stored run into domains, tasks and conversations again."""
