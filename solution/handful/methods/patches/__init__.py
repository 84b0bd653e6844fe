"""Looking closely: a frame in tiles, the patches that are kept of it, and which are rare."""
