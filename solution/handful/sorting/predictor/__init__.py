"""A model fitted to a user's examples: its answers, changes, stored form and export."""
