"""What is done with a whole pile's answers: suggestions, counts, acceptance and sorted folders."""
