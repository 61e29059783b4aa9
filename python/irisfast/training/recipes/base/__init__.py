"""Base classes and losses that several recipes share."""
