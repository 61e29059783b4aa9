"""A deep iris matcher: a network that maps images of one identity to nearby embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.errors import InputError
from irisfast.nn.devices import resolve_torch_device
from irisfast.nn.geometry import (
    ImageGeometry,
    ViewTransform,
    create_geometry,
    is_strip,
    locate_iris,
    normalize_pixels,
)
from irisfast.nn.models.backbones import create_backbone
from irisfast.nn.ops.normalization import standardize_images
from irisfast.nn.weights import compute_weights_digest, load_weights, read_model

# The spatial layout of its features identifies an iris, so the feature map keeps at least this many cells.
MIN_FEATURE_MAP_AREA = 64
INFERENCE_BATCH_SIZE = 64


class MatcherNetwork(nn.Module):
    """Maps images (B, 1, H, W) to unit vectors (B, D), from the deepest feature map that is large enough."""

    def __init__(
        self, geometry: ImageGeometry, backbone: str, embedding_dim: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        feature_info: Any = create_backbone(backbone, features_only=True).feature_info
        areas = [geometry.height * geometry.width // stride**2 for stride in feature_info.reduction()]
        stage = max((index for index, area in enumerate(areas) if area >= MIN_FEATURE_MAP_AREA), default=0)
        out_indices = (feature_info.out_indices[stage],)
        self.backbone = create_backbone(backbone, pretrained, features_only=True, out_indices=out_indices)
        channels = max(1, embedding_dim // areas[stage])
        self.project = nn.Conv2d(feature_info.channels()[stage], channels, 1, bias=False)
        self.centre = nn.BatchNorm1d(channels * areas[stage], affine=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        (feature_map,) = self.backbone(standardize_images(images))
        return functional.normalize(self.centre(self.project(feature_map).flatten(1).float()))


@torch.inference_mode()
def run_inference(network: nn.Module, images: np.ndarray) -> Tensor:
    """Run `network` in batches on uint8 images (N, H, W) that are already in its view and input size."""
    device = next(network.parameters()).device
    batches = (
        np.array(images[start : start + INFERENCE_BATCH_SIZE, None])
        for start in range(0, len(images), INFERENCE_BATCH_SIZE)
    )
    return torch.cat([network(normalize_pixels(torch.from_numpy(batch).to(device))) for batch in batches])


class DeepMatcher:
    """An `Embedder` for unprocessed images, from a run of `irisfast train matcher` or its weights file."""

    def __init__(self, source: str | Path, device: str | torch.device = "auto") -> None:
        tensors, settings = read_model(source, "matcher")
        geometry = create_geometry(settings["view"] == "polar", settings["size"], settings["height"])
        network = MatcherNetwork(geometry, settings["backbone"], settings["features"])
        load_weights(network, tensors, source)
        self.network = network.to(resolve_torch_device(device)).eval()
        self.view_transform = ViewTransform(settings["view"], geometry)
        self.name = f"matcher:{settings['backbone']} (weights {compute_weights_digest(tensors)})"

    def __call__(self, images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Segment and embed the images. An image that fails segmentation is embedded uncropped."""
        return self.embed(images, [locate_iris(image, self.view_transform.view) for image in images])

    def embed(
        self, images: Sequence[np.ndarray] | np.ndarray, boundaries: Sequence[np.ndarray | None]
    ) -> np.ndarray:
        """Return the embeddings as float32 unit vectors (N, D). The boundaries of a strip are None."""
        if not len(images):
            raise InputError("images is empty: feature extraction requires at least one image")
        if self.view_transform.view != "polar" and any(map(is_strip, images)):
            raise InputError(
                "this matcher was trained on eye images and cannot embed polar strips: train one with "
                'view="polar" (--polar)'
            )
        inputs = np.stack(list(map(self.view_transform.transform_image, images, boundaries)))
        return run_inference(self.network, inputs).cpu().numpy()
