"""Learners: trainable feature extractors, each an encoder with a way to train it."""
