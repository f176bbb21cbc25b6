"""Behaviour that the published editions of τ-bench share."""
