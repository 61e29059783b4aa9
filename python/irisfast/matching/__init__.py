"""Compares sets of templates: splits all pairs into tiles, scores the tiles and merges their reductions."""
