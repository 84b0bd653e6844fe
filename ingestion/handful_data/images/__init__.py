"""Image files as 8-bit RGB pixels: decoding, contrast, colour and size."""
