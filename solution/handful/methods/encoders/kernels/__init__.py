"""Faster CPU versions of the layers that no gradient passes through."""
