"""The commands of meta-learning and its competitions."""
