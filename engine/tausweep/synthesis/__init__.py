"""Drafting new tasks with a model, and keeping those that pass every filter."""
