"""The report's page, its charts and the viewer."""
