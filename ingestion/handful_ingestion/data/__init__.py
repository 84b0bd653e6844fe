"""Reads datasets: folders, zips, images, label tables, TFRecords and class splits."""
