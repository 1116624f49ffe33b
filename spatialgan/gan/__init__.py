"""Training our generator: patches, losses, the loop and its run folder."""
