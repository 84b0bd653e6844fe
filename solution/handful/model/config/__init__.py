"""Hyperparameter files, and the presets that ship with Handful."""
