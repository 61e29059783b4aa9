"""Training sets, prepared once into a run's data directory."""
