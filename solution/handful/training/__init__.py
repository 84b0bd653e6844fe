"""The machinery that trains learners side by side, within a deadline."""
