"""The model's side of labelling: features and guesses, which follow the labels."""
