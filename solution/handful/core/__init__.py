"""Types and helpers that every other room uses. Nothing here imports torch."""
