"""The commands that read, grade and exchange results."""
