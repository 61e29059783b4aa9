"""Error rates of the matcher, the segmenters, the audit and the trained models."""
