"""A user's own images: their features, the fitted predictor, and all that is done with a pile."""
