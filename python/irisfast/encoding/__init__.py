"""Converts images to templates: segmentation, unwrapping, Gabor codes and quality."""
