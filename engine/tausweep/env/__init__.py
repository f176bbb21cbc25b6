"""An environment in which the caller plays the agent."""
