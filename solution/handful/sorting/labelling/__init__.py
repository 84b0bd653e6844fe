"""A pile that is being labelled: its table of labels, the guesses that follow them, and exports."""
