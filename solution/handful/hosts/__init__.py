"""The competitions' calling conventions, and nothing else."""
