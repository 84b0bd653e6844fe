"""Scores one learner on fixed validation episodes, and tunes its heads on them."""
