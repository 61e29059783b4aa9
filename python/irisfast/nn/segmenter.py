"""A learned segmenter: a small U-Net that predicts the iris mask and, in eye images, the pupil and limbus."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.encoding.model_segmentation import segment_strip_with_model, segment_with_model
from irisfast.encoding.segmentation import Segmentation
from irisfast.encoding.segmenters import IMAGE_TYPE_NAMES
from irisfast.nn import require_modules
from irisfast.nn.devices import resolve_torch_device
from irisfast.nn.geometry import ImageGeometry, create_geometry, normalize_pixels
from irisfast.nn.ops.convolution import conv2d_same
from irisfast.nn.ops.normalization import standardize_images
from irisfast.nn.weights import compute_weights_digest, load_weights, read_model

require_modules("threadpoolctl")

from threadpoolctl import ThreadpoolController  # noqa: E402

MIN_LEVELS = 4
MAX_CHANNEL_MULTIPLIER = 4
LOGIT_GAIN = (
    4.0  # A layer's outputs have a magnitude of about 1, and a confident logit is several times that.
)


class _ConvNormAct(nn.Module):
    """Computes relu(batch_norm(W * x))."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, periodic: bool, stride: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, bias=False)
        self.norm = nn.BatchNorm2d(out_channels)
        self.periodic = periodic
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(conv2d_same(x, self.conv.weight, None, self.periodic, self.stride)).relu_()


class SegmenterNetwork(nn.Module):
    """Maps images (B, 1, H, W) to logits (B, 3, H, W), ordered as in `encoding.maps`. A strip has one map.

    All layers run at half resolution or less, and a pixel shuffle restores the full resolution.
    """

    def __init__(self, geometry: ImageGeometry, channels: int) -> None:
        super().__init__()
        periodic = geometry.periodic
        self.periodic = periodic
        num_levels = max(geometry.num_downsamples, MIN_LEVELS)
        widths = [channels * min(1 + level, MAX_CHANNEL_MULTIPLIER) for level in range(num_levels)]
        self.down = nn.ModuleList(
            nn.Sequential(
                _ConvNormAct(in_channels, out_channels, 4, periodic, stride=2),
                _ConvNormAct(out_channels, out_channels, 3, periodic),
            )
            for in_channels, out_channels in pairwise([1, *widths])
        )
        decoder_channels = list(pairwise(widths[::-1]))
        # `narrow`, a stored key, holds the 1 × 1 projections to the skip connections' channel counts.
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1, bias=False) for pair in decoder_channels)
        self.up = nn.ModuleList(_ConvNormAct(width, width, 3, periodic) for _, width in decoder_channels)
        self.head = nn.Conv2d(channels, 4 * (1 if periodic else 3), 3)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        x = standardize_images(images)
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        for projection, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            x = block(skip + functional.interpolate(projection(x), scale_factor=2))
        x = conv2d_same(x, self.head.weight, self.head.bias, self.periodic)
        return LOGIT_GAIN * functional.pixel_shuffle(x.contiguous(), 2).float()


class LearnedSegmenter:
    """A `Segmenter` for eye images or strips, from a run of `irisfast train segmenter` or its weights file.

    It is pickled with its weights, so cluster workers need no access to the run directory.
    """

    def __init__(self, source: str | Path, device: str = "auto") -> None:
        self.__setstate__((*read_model(source, "segmenter"), device))

    def __call__(self, image: np.ndarray, /) -> Segmentation:
        if self.polar:
            return segment_strip_with_model(
                image, self._predict_logits, (self._geometry.height, self._geometry.width)
            )
        return segment_with_model(image, self._predict_logits, self._geometry.width)

    def __repr__(self) -> str:
        return self.name

    def __getstate__(self) -> tuple[Mapping[str, Tensor], Mapping[str, Any], str]:
        return self._state

    def __setstate__(self, state: tuple[Mapping[str, Tensor], Mapping[str, Any], str]) -> None:
        self._state = state
        tensors, settings, device = state
        self.polar = settings["view"] == "polar"
        self.name = f"learned, for {IMAGE_TYPE_NAMES[self.polar]} (weights {compute_weights_digest(tensors)})"
        self._geometry = create_geometry(self.polar, settings["size"], settings["height"])
        self._device = resolve_torch_device(device)
        with torch.device("meta"):  # Skips random initialisation, which would advance the caller's RNG.
            network = SegmenterNetwork(self._geometry, settings["channels"])
        load_weights(network.to_empty(device=self._device), tensors, "the segmenter's weights file")
        self._network = network.eval()

    @torch.inference_mode()
    def _predict_logits(self, images: np.ndarray) -> np.ndarray:
        """Run the network single-threaded, because the caller already runs one thread per core.

        The limit is set through OpenMP, since `torch.set_num_threads` would apply to all threads.
        """
        torch.get_num_threads()  # The first call on a thread initialises its count, overriding any limit.
        with _get_openmp_controller().limit(limits=1):
            logits = self._network(normalize_pixels(torch.from_numpy(images).to(self._device))[:, None])
            return logits.cpu().numpy()


@cache
def _get_openmp_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
