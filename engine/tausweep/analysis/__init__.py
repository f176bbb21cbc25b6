"""This layer works out statistics from stored runs, and reads nothing else."""
