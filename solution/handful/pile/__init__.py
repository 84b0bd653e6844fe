"""Unlabelled images: their cached features, what to label next, counts and sorted folders."""
