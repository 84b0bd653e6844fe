"""Back ends, which start workers and carry messages to and from them."""
