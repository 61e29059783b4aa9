"""The reference implementation of the RBF warp, in float64. The equations are in csrc/common/warp.h."""

import numpy as np


def rbf_shift(
    z: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    index: np.ndarray,
    magnitude: np.ndarray,
    shift_gradient: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the shift, and then the gradients of z, centres, weights, scales and magnitude.

    `shift_gradient` is the gradient of the loss with respect to the shift.
    """
    offset = centres[index].astype(float) - z[:, None]
    b = weights[index].astype(float)
    u = scales[index].astype(float)
    r = (offset**2).sum(axis=2)
    e = np.exp(-u * r + (u * r).min(axis=1, keepdims=True))
    w = b * u * e
    g = np.einsum("bk,bkd->bd", w, offset)
    length = np.linalg.norm(g, axis=1, keepdims=True)
    inverse_length = np.divide(1, length, out=np.zeros_like(length), where=length > 0)
    direction = g * inverse_length

    radial = (shift_gradient * direction).sum(axis=1)
    h = magnitude[:, None] * (shift_gradient - radial[:, None] * direction) * inverse_length
    q = np.einsum("bd,bkd->bk", h, offset)
    offset_gradient = w[..., None] * h[:, None] - (2 * u * w * q)[..., None] * offset
    table_gradients = [np.zeros(table.shape) for table in (centres, weights, scales)]
    for table, rows in zip(table_gradients, (offset_gradient, q * u * e, q * (b * e - r * w)), strict=True):
        np.add.at(table, index, rows)
    return magnitude[:, None] * direction, -offset_gradient.sum(axis=1), *table_gradients, radial
