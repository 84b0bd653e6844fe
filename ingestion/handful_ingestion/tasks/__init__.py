"""Samples seeded few-shot tasks from datasets."""
