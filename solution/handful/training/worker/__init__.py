"""The code that trains one learner inside a worker, and the messages that it exchanges."""
