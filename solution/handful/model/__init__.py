"""A trained model: its features, its answers, their calibration, and its stored form."""
