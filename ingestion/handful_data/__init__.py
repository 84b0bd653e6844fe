"""Reads images, label tables and datasets, and samples tasks, for Handful and for ingestion."""
