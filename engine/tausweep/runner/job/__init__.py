"""One job: its attempt, the log of its model calls, and its row."""
