"""Differentiable operators."""
