"""A plain NumPy reference implementation of each native kernel, which the tests compare it with."""
