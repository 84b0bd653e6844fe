"""Spreads the work on a pile's images over a Ray cluster, or over this machine's GPUs."""
