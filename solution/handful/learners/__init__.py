"""Learners: what turns images into features, and how it trains."""
