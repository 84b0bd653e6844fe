"""Each module has `PARTS`, and `print_tables(options, parts)`."""
