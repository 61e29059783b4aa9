"""Presentation attack detectors. Each maps images (B, 1, H, W) to scores (B,), positive for an attack."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.errors import InputError
from irisfast.nn import require_modules
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.models.backbones import create_backbone
from irisfast.nn.models.dcgan import ConvDiscriminator
from irisfast.nn.ops.normalization import EPSILON

NOVELTY_STAGE_COUNT = 3
BSIF_KERNEL_SIZES = (3, 5, 9, 17)
BSIF_BIT_COUNT = 8
BSIF_PATCH_COUNT = 20_000
BSIF_RANDOM_STREAM = 7  # Distinct from the trainer's random streams.


class BackboneDetector(nn.Module):
    """A timm classifier with one logit."""

    def __init__(self, geometry: ImageGeometry, backbone: str) -> None:
        super().__init__()
        require_modules("timm")
        import timm

        pretrained_cfg = timm.models.get_pretrained_cfg(backbone) if timm.is_model(backbone) else None
        model_kwargs: dict[str, Any] = {}
        if pretrained_cfg and pretrained_cfg.fixed_input_size:
            model_kwargs["img_size"] = (geometry.height, geometry.width)
        self._create_backbone = partial(create_backbone, backbone, **model_kwargs)
        self.backbone = self._create_backbone(num_classes=1)
        _rescale_classifier(self.backbone)
        self.to(memory_format=torch.channels_last)
        try:
            with torch.no_grad():
                self.eval()(torch.zeros(1, 1, geometry.height, geometry.width))
        except RuntimeError as error:
            raise InputError(
                f"timm model {backbone} does not support {geometry.width}×{geometry.height} images: {error}"
            ) from error
        self.train()

    def load_pretrained(self) -> None:
        """Download and load the backbone's pretrained weights. The classifier head is unchanged."""
        pretrained = self._create_backbone(pretrained=True, num_classes=0)
        self.backbone.load_state_dict(pretrained.state_dict(), strict=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)[:, 0].float()


@torch.no_grad()
def _rescale_classifier(backbone: nn.Module) -> None:
    """Limit the classifier's initial weights to ±1 / √in_features.

    MobileNets scale them by the number of classes, which for one class gives logits in the hundreds.
    """
    for layer in backbone.modules():
        if isinstance(layer, nn.Linear) and layer.out_features == 1:
            layer.weight /= (layer.weight.abs().max() * layer.in_features**0.5).clamp(min=1)


class DiscriminatorDetector(nn.Module):
    """Scores by the negated logit of a GAN discriminator, minus the decision threshold `offset`."""

    offset: Tensor

    def __init__(self, geometry: ImageGeometry, channels: int) -> None:
        super().__init__()
        self.discriminator = ConvDiscriminator(geometry, channels)
        self.register_buffer("offset", torch.zeros(()))

    def forward(self, images: Tensor) -> Tensor:
        return -self.discriminator(images) - self.offset


class NoveltyDetector(DiscriminatorDetector):
    """Scores by the log Mahalanobis distance from bona fide images, in the discriminator's first layers.

    The logit only separates real from generated images. Mean responses to fine texture reveal any anomaly.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, geometry: ImageGeometry, channels: int) -> None:
        super().__init__(geometry, channels)
        num_features = channels * (2**NOVELTY_STAGE_COUNT - 1)
        self.register_buffer("centre", torch.zeros(num_features))
        self.register_buffer("whitening", torch.eye(num_features))

    def create_feature_extractor(self) -> nn.Module:
        """Return a feature extractor that shares the discriminator's layers."""
        return _PooledActivations(self.discriminator)

    def fit_gaussian(self, features: np.ndarray) -> None:
        """Estimate the mean and the Ledoit–Wolf covariance, as there may be fewer images than features."""
        require_modules("sklearn")
        from sklearn.covariance import ledoit_wolf

        mean = features.mean(axis=0, dtype=float)
        std = features.std(axis=0, dtype=float) + EPSILON
        eigenvalues, eigenvectors = np.linalg.eigh(ledoit_wolf((features - mean) / std)[0])
        self.centre.copy_(torch.from_numpy(mean))
        self.whitening.copy_(
            torch.from_numpy(eigenvectors / std[:, None] / np.sqrt(eigenvalues.clip(EPSILON)))
        )

    def forward(self, images: Tensor) -> Tensor:
        return ((self.create_feature_extractor()(images) - self.centre) @ self.whitening).norm(
            dim=1
        ).log() - self.offset


class _PooledActivations(nn.Module):
    """Concatenates the globally averaged activations of a discriminator's first stages."""

    def __init__(self, discriminator: ConvDiscriminator) -> None:
        super().__init__()
        self.layers = discriminator.layers

    def forward(self, x: Tensor) -> Tensor:
        means: list[Tensor] = []
        for layer in self.layers:
            x = layer(x)
            if isinstance(layer, nn.LeakyReLU):
                means.append(x.mean(dim=(2, 3)))
            if len(means) == NOVELTY_STAGE_COUNT:
                break
        return torch.cat(means, dim=1)


class BsifFeatures(nn.Module):
    """Binarised statistical image features (Kannala and Rahtu, 2012), at several scales.

    The signs of a pixel's filter responses form its code. The features are the square roots of the normalised
    code histograms, so a linear classifier on them uses the Hellinger kernel.
    """

    NUM_FEATURES = len(BSIF_KERNEL_SIZES) << BSIF_BIT_COUNT

    def __init__(self) -> None:
        super().__init__()
        filters = [torch.zeros(BSIF_BIT_COUNT, 1, size, size) for size in BSIF_KERNEL_SIZES]
        self.filters = nn.ParameterList(filters).requires_grad_(False)

    def fit_filters(self, images: np.ndarray, image_indices: np.ndarray, seed: int) -> None:
        """Fit the filters by ICA on random patches of the uint8 `images` at `image_indices`."""
        require_modules("sklearn")
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        rng = np.random.default_rng([seed, BSIF_RANDOM_STREAM])
        for size, filters in zip(BSIF_KERNEL_SIZES, self.filters, strict=True):
            windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), axis=(1, 2))
            y, x = (rng.integers(extent, size=BSIF_PATCH_COUNT) for extent in windows.shape[1:3])
            sampled_indices = np.sort(rng.choice(image_indices, BSIF_PATCH_COUNT))
            patches = windows[sampled_indices, y, x].reshape(BSIF_PATCH_COUNT, -1)
            dithered = patches + rng.random(
                patches.shape
            )  # Constant images would have no variance to whiten.
            ica = FastICA(BSIF_BIT_COUNT, whiten_solver="eigh", random_state=int(rng.integers(1 << 31)))
            with warnings.catch_warnings():
                # Nearly Gaussian components never converge, and any rotation of them is equally good.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "There are some small singular values")
                components = ica.fit(dithered - dithered.mean(axis=1, keepdims=True)).components_
            filters.copy_(torch.from_numpy(components).view_as(filters))

    def forward(self, images: Tensor) -> Tensor:
        batch_size = len(images)
        bit_weights = 2.0 ** torch.arange(BSIF_BIT_COUNT, device=images.device).view(-1, 1, 1)
        bin_offsets = torch.arange(batch_size, device=images.device).view(-1, 1, 1) << BSIF_BIT_COUNT
        histograms = []
        for filters in self.filters:
            codes = ((functional.conv2d(images, filters) > 0) * bit_weights).sum(dim=1).long()
            counts = torch.bincount((codes + bin_offsets).flatten(), minlength=batch_size << BSIF_BIT_COUNT)
            histograms.append(counts.view(batch_size, -1) / codes[0].numel())
        return torch.cat(histograms, dim=1).sqrt()


class BsifDetector(nn.Module):
    """A linear support vector machine (SVM) on BSIF histograms."""

    def __init__(self) -> None:
        super().__init__()
        self.features = BsifFeatures()
        self.machine = nn.Linear(BsifFeatures.NUM_FEATURES, 1)  # The stored key of the SVM.
        self.requires_grad_(False)

    def fit_svm(self, features: np.ndarray, is_attack: np.ndarray, cost: float) -> None:
        """Fit the SVM with C = `cost` on standardised features, and fold the scaling into its weights."""
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import LinearSVC

        scaler = StandardScaler().fit(features)
        svm = LinearSVC(C=cost, class_weight="balanced", dual=False)
        svm.fit(scaler.transform(features), is_attack)
        weights = svm.coef_ / scaler.scale_
        self.machine.weight.copy_(torch.from_numpy(weights))
        self.machine.bias.copy_(torch.from_numpy(svm.intercept_ - weights @ scaler.mean_))

    def forward(self, images: Tensor) -> Tensor:
        return self.machine(self.features(images))[:, 0]
