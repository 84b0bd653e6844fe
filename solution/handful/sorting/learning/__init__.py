"""Runs `fit` and `tune` on users' files."""
