"""A domain's twin, in which ids and personal details differ and nothing else does."""
