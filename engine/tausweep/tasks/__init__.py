"""This package reads, writes and generates task files."""
