"""Loss terms on iris codes, which separate a generated identity from all others and keep its samples mated.

A batch has two styles of each identity: all first ones, and then all second ones.
The native matcher gives each distance and finds each alignment. The soft codes give the gradient.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.encoding.codes import encode_strips, unwrap
from irisfast.encoding.segmentation import segment_image, segment_strip
from irisfast.io.gallery.gallery import Gallery
from irisfast.matching.reductions import ReductionSpec
from irisfast.nn.devices import resolve_native_device
from irisfast.nn.geometry import quantize_images
from irisfast.nn.ops.soft_codes import SoftGabor, align_soft_codes, soft_hamming, soft_unwrap
from irisfast.runtime.options import ExecutionOptions
from irisfast.training.datasets.templates import TemplateDataset

NEIGHBOUR_COUNT = 2
MARGIN = 0.02  # added to the release threshold, and to the 1% quantile of the real impostor distances


@dataclass(frozen=True)
class SoftCodes:
    values: Tensor  # (B, rows, columns, bits)
    masks: Tensor  # bool, likewise. An image without an iris has no usable bit.
    templates: Gallery


class IrisCodeLoss:
    def __init__(self, data: TemplateDataset, device: torch.device, threads: int | None) -> None:
        geometry = data.view_transform.geometry
        self._real = data.gallery
        self._is_polar = geometry.periodic
        self._push_threshold = data.limits.release_threshold + MARGIN
        self._spread_threshold = data.limits.tail.anchor + MARGIN
        execution = ExecutionOptions(resolve_native_device(device.type), threads)
        self._matcher = create_audit_matcher(self._real.shape, execution)
        self._gabor = SoftGabor().to(device)
        # Cubic resizing is linear and separable, and much faster as two matrix products.
        row_count, column_count = self._gabor.shape
        self._row_resize = _create_resize_matrix(geometry.height, row_count).to(device)
        self._column_resize = _create_resize_matrix(geometry.width, column_count).T.to(device)

    def encode_images(self, images: Tensor) -> SoftCodes:
        """Encode crops or strips (B, 1, H, W)."""
        with torch.autocast(images.device.type, enabled=False):
            strips, masks = self._extract_strips(images.float())
        templates = encode_strips(quantize_images(strips[:, 0].detach()), masks, device="cpu", threads=1)
        code_masks = torch.from_numpy(templates.to_arrays()[1]).to(images.device)
        return SoftCodes(self._gabor(strips), code_masks, templates)

    def compute_push_loss(self, codes: SoftCodes, source_rows: np.ndarray) -> Tensor:
        """Return E Σ max(0, threshold − distance) from each first image to its source and real neighbours."""
        rows = np.arange(len(source_rows))
        reduction = ReductionSpec(k=min(NEIGHBOUR_COUNT, len(self._real)))
        neighbours = self._matcher.reduce_pairs(codes.templates.take(rows), self._real, reduction).index
        targets = np.column_stack([source_rows, neighbours])
        pairs = np.column_stack([np.repeat(rows, targets.shape[1]), targets.ravel()])
        pairs = np.unique(pairs[pairs[:, 1] >= 0], axis=0)
        return self._sum_hinge_losses(codes, self._real, pairs, self._push_threshold) / len(rows)

    def compute_spread_loss(self, codes: SoftCodes) -> Tensor:
        """Return E max(0, threshold − distance) between different identities of the batch."""
        count = len(codes.values)
        first, second = np.triu_indices(count, 1)
        pairs = np.column_stack([first, second])[second - first != count // 2]
        return self._sum_hinge_losses(codes, codes, pairs, self._spread_threshold) / len(pairs)

    @staticmethod
    def compute_hold_loss(codes: SoftCodes, min_distance: float, max_distance: float) -> Tensor:
        """Return how far, on average, the Hamming distance of an identity's two styles is out of range."""
        first, second = codes.values.chunk(2)
        joint_mask = torch.logical_and(*codes.masks.chunk(2))
        distance = _apply_straight_through(
            soft_hamming(first, second, joint_mask), soft_hamming(first.sign(), second.sign(), joint_mask)
        )
        return (distance - distance.clamp(min_distance, max_distance)).abs().mean()

    def _sum_hinge_losses(
        self, probes: SoftCodes, references: SoftCodes | Gallery, pairs: np.ndarray, threshold: float
    ) -> Tensor:
        """Return Σ max(0, threshold − distance) over `pairs`, each at its best alignment."""
        gallery = references.templates if isinstance(references, SoftCodes) else references
        matches = self._matcher.match_pairs(probes.templates, gallery, pairs)
        is_close = matches["distance"] < threshold
        if not is_close.any():
            return probes.values.new_zeros(())
        probe_rows, reference_rows = pairs[is_close].T
        matches = matches[is_close]

        def to_tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array.copy(), device=probes.values.device)

        if isinstance(references, SoftCodes):
            reference_codes = (references.values * references.masks).index_select(
                0, to_tensor(reference_rows)
            )
        else:
            bits, masks = references.take(reference_rows).to_arrays()
            reference_codes = to_tensor((2 * bits.astype(np.float32) - 1) * masks)
        probe_codes = (probes.values * probes.masks).index_select(0, to_tensor(probe_rows))
        probe_codes = align_soft_codes(
            probe_codes, to_tensor(matches["shift"]), to_tensor(matches["mirrored"] > 0)
        )
        distance = soft_hamming(probe_codes, reference_codes, (probe_codes != 0) & (reference_codes != 0))
        return (threshold - _apply_straight_through(distance, to_tensor(matches["distance"]))).sum()

    def _extract_strips(self, images: Tensor) -> tuple[Tensor, np.ndarray]:
        """Return differentiable strips at the encoder's size, and their masks."""
        if self._is_polar:
            strips = self._row_resize @ images @ self._column_resize
            return strips, np.stack(
                [segment_strip(strip) for strip in quantize_images(strips[:, 0].detach())]
            )
        pixels = quantize_images(images[:, 0].detach())
        segmentations = [segment_image(image) for image in pixels]
        boundaries = np.stack([np.nan_to_num(each.boundaries) for each in segmentations])
        masks = np.stack([each.mask & (each.failure is None) for each in segmentations])
        strip_masks = unwrap(pixels, boundaries, masks, device="cpu", threads=1).masks
        return soft_unwrap(images, torch.from_numpy(boundaries).to(images.device)), strip_masks


def _apply_straight_through(soft: Tensor, exact: Tensor) -> Tensor:
    """Return the value of `exact` with the gradient of `soft`."""
    return soft + (exact - soft).detach()


def _create_resize_matrix(input_size: int, output_size: int) -> Tensor:
    """Return (output_size, input_size): cubic upsampling or area downsampling, as the encoder resizes."""
    mode = "bicubic" if output_size > input_size else "area"
    return functional.interpolate(torch.eye(input_size)[None, None], (output_size, input_size), mode=mode)[
        0, 0
    ]
