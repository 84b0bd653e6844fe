"""Results as printed tables and HTML pages."""
