"""The leaky ReLU that all networks share."""

import math

from torch import Tensor
from torch.nn import functional

NEGATIVE_SLOPE = 0.2
LEAKY_RELU_GAIN = math.sqrt(2)  # Restores the variance that the activation removes.


def leaky_relu(x: Tensor) -> Tensor:
    return functional.leaky_relu(x, NEGATIVE_SLOPE)
