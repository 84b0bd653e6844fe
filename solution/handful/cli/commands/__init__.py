"""One file a command, each with a `main(arguments)`."""
