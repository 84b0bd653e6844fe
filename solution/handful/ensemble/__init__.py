"""Validation: fixed episodes, score tables, combiners and the choice among them."""
