"""Image sets: directory listing, labels and domains."""
