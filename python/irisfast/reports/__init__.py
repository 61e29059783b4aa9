"""Renders result objects as HTML reports, plots, tables and console summaries."""
