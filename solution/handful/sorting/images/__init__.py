"""Users' images as items, with their labels, and as pixels."""
