"""Error rates and realism measures."""
