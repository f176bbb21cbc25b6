"""Both sides' tools, by subject. Models see their results word for word."""
