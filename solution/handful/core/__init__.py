"""Types and helpers that every storey uses. Nothing here imports torch."""
