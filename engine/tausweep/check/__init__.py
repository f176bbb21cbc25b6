"""These checks find bad tasks and tools, with no model calls."""
