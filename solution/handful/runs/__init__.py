"""A run's time budget, event log, progress display, control file and checkpoints."""
