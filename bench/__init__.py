"""Benchmarks. Run a script from the repository root, as in `python -m bench.speed.audit --help`."""
