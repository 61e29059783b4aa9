"""Inputs, peer implementations, timers and table output that several benchmarks share."""
