"""CPU time and peak memory as the input grows."""
