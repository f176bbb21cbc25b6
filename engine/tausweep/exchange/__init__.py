"""Runs made from stored conversations: import, export and rescore."""
