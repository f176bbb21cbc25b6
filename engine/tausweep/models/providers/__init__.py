"""Everything that differs from one vendor to the next."""
