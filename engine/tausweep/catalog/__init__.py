"""The catalog finds domains, their data and users' code."""
