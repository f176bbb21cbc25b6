"""The scheduler runs jobs, within a budget, and the recorder stores their results."""
