"""What people would use instead of Handful."""
