"""Finding, naming and counting the things in whole frames."""
