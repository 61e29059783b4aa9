"""Devices, executors, resource limits, progress, checkpoints, output locks and atomic writes."""
