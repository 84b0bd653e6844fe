"""The `handful` command: arguments in, text and an exit status out. One file a command."""
