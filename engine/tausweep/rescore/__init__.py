"""This package verifies a stored run, or grades it again."""
