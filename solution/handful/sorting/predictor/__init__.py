"""A model fitted to a user's examples: its answers, changes and stored form."""
