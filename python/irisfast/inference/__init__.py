"""Inference with a trained run: generation, translation and detection. `irisfast.training` exports them."""

import irisfast.training  # noqa: F401 (its ImportError names the `train` extra if that is missing)
