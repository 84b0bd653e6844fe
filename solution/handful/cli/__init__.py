"""The `handful` command: arguments in, text and an exit status out."""
