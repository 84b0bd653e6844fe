"""Quick students, which learn a predictor's answers from a sample of a pile."""
