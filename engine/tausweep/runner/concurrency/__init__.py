"""How many episodes are in flight: found automatically, or stepped through a ladder."""
