"""From settings to stored episodes: the plan, the scheduler and Ray."""
