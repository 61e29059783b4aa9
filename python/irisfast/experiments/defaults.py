"""Defaults of the experiments and their commands. `--help` imports this module, so it has no imports."""

DEFAULT_TEST_FRACTION = 0.3
DEFAULT_SEED_COUNT = 5
DEFAULT_DETECTOR = "detector"
DEFAULT_BPCER = 0.05
