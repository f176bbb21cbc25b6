"""One conversation and its reward. Knows no HTTP and no files."""
