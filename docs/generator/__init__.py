"""Generates the reference pages from the source. Each `*_page` module renders one."""
