"""One method a file: encoders, learners, heads, ensembles, and their validation."""
