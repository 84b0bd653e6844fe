"""Meta-training: the supervisor that runs the learners, and the choice of winners."""
