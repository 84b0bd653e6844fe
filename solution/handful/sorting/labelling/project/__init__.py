"""What a person has said of a pile: its images, their marks, the classes, and the table."""
