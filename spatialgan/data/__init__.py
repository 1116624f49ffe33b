"""Files in, one aligned `Dataset` out."""
