"""Can this be learned at all? What the data shows with no model."""
