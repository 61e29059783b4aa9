"""The iteration multiplier of randomised tests, which `make test-sanitized` and `make test-long` raise."""

import os

TRIALS = int(os.environ.get("IRISFAST_TRIALS", "1"))
