"""Runs a submission in a process of its own, and writes the run's folder."""
