"""The training loop and its state. Nothing here depends on a particular recipe."""
