"""Throughput of single operations, relative to a peer or a bare loop."""
