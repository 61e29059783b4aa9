"""Grouping of templates by eye, and the count of distinct identities."""
