"""Ensembles of learners: how they combine logits, are fitted and are selected."""
