"""These modules pair two runs and test their difference."""
