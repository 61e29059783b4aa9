"""Applies a trained translator to uint8 images, and encodes or samples its style codes."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from irisfast.nn.geometry import normalize_pixels, quantize_images
from irisfast.nn.layers.domain_conditioning import Translator
from irisfast.training.datasets.base import PreparedDataset, select_evenly_spaced
from irisfast.training.evaluators.sampling import BATCH_PIXELS

MAX_FIT_IMAGES = 512  # training images to whose styles a Gaussian is fitted


@torch.inference_mode()
def encode_styles(translator: Translator, references: np.ndarray, domain: int) -> Tensor:
    """Return the style codes of framed images (N, H, W) of one domain."""
    batches = _iterate_batches(translator, references)
    return torch.cat([translator.encode_style(images, _repeat_domain(images, domain)) for images in batches])


def create_style_sampler(
    translator: Translator, data: PreparedDataset, domain: int
) -> Callable[[int], Tensor]:
    """Return a function from a seed to a style code (1, width).

    Without a mapping network, the code is sampled from the Gaussian with the mean and covariance of the
    domain's training styles: mean + Σ εᵢ (sᵢ − mean) / √n.
    """
    target = _repeat_domain(next(translator.parameters()).new_empty(1), domain)
    rng = torch.Generator()
    with torch.inference_mode():
        has_mapping_network = translator.sample_style(target, rng) is not None
    if not has_mapping_network:
        styles = encode_styles(
            translator, data.images[select_domain_rows(data, domain, MAX_FIT_IMAGES)], domain
        )
        mean = styles.mean(dim=0)
        deviations = (styles - mean) / len(styles) ** 0.5

    @torch.inference_mode()
    def sample_style(seed: int) -> Tensor:
        mapped_style = translator.sample_style(target, rng.manual_seed(seed))
        if mapped_style is not None:
            return mapped_style
        return mean + torch.randn(1, len(styles), generator=rng).to(styles.device) @ deviations

    return sample_style


@torch.inference_mode()
def translate_images(
    translator: Translator, images: np.ndarray, source_domains: np.ndarray, target_domain: int, styles: Tensor
) -> np.ndarray:
    """Translate framed images, each with its entry of `source_domains` and `styles`, to uint8 (N, H, W)."""
    start = 0
    translations = []
    for batch in _iterate_batches(translator, images):
        rows = slice(start, start + len(batch))
        sources = torch.from_numpy(source_domains[rows]).to(batch.device)
        translated = translator(batch, sources, _repeat_domain(batch, target_domain), styles[rows])
        translations.append(quantize_images(translated[:, 0]))
        start = rows.stop
    return np.concatenate(translations)


def select_domain_rows(data: PreparedDataset, domain: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced rows of a domain."""
    rows = np.flatnonzero(data.labels[1] == domain)
    return rows[select_evenly_spaced(len(rows), max_count)]


def _iterate_batches(translator: Translator, images: np.ndarray) -> Iterator[Tensor]:
    device = next(translator.parameters()).device
    count = max(1, BATCH_PIXELS[device.type] // images[0].size)
    for start in range(0, len(images), count):
        yield normalize_pixels(torch.from_numpy(np.array(images[start : start + count, None])).to(device))


def _repeat_domain(batch: Tensor, domain: int) -> Tensor:
    return torch.full((len(batch),), domain, device=batch.device)
