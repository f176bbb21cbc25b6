"""Triage says why episodes failed, by rules or by a judge."""
