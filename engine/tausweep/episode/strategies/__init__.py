"""The built-in agents and customers."""
