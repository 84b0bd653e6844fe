"""A run's time budget, event log, progress display, folder and checkpoints."""
