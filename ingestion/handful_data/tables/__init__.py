"""Label tables: their cells, their columns, and the images that they name."""
