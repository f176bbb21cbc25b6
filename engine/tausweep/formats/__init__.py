"""This package imports and exports other harnesses' files."""
