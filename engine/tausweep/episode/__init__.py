"""This package runs one conversation and computes its reward. It knows no HTTP and no files."""
