"""Boxes on images, and the files that hold them."""
