"""Image sets, manifests, the gallery file and other tools' formats."""
