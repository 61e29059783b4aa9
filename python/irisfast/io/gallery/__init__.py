"""Packed templates, the `Gallery` class and its file format."""
