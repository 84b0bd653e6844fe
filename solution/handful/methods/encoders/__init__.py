"""Encoders: the networks that turn pixels into features."""
