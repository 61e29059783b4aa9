"""Thresholds from the real set, and the tests that show whether they can be trusted."""
