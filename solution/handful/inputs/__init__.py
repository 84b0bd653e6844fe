"""Turns users' images and datasets into pixels and episodes."""
