"""The τ³-bench leaderboard: its published entries, its rules and its submission folder."""
