"""Discriminator augmentations whose strength adapts to overfitting, and their affine transforms."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.ops.grid_sampling import make_pixel_centres, sample_grid

CAPTURE_JITTER_STD = 0.05


class AdaptiveAugmentation(nn.Module):
    """Adjusts `strength` in [0, MAX_STRENGTH] so that the overfitting r = E sign(D(real)) is on target.

    `forward` returns the augmented images, and the discriminator's condition or None.
    """

    MAX_STRENGTH = 1.0
    CONDITION_DIM = 0
    strength: Tensor
    tally: Tensor  # The stored key of the accumulator: Σ (r − target) over the batches since the last update.

    def __init__(self, target: float) -> None:
        super().__init__()
        self.target = target
        self.register_buffer("strength", torch.zeros(()))
        self.register_buffer("tally", torch.zeros(()))

    def record_logits(self, real_logits: Tensor) -> None:
        """Add one batch's r − target to the accumulator."""
        self.tally += real_logits.detach().sign().mean() - self.target

    def update_strength(self, step_size: float) -> None:
        """Add sign(r − target) · `step_size` to `strength`, and reset the accumulator."""
        self.strength.add_(self.tally.sign(), alpha=step_size).clamp_(0, self.MAX_STRENGTH)
        self.tally.zero_()


class AdaAugmentPipe(AdaptiveAugmentation):
    """Adaptive discriminator augmentation (ADA): each transform has the probability `strength`.

    The transforms are x-flip, rotation, scaling, translation, brightness and contrast. Rotating an eye
    translates its strip, so strips are neither rotated nor scaled. After Karras et al., "Training generative
    adversarial networks with limited data" (2020).
    """

    MAX_STRENGTH = 0.8  # Above this, the augmentations leak into the generated images.
    # Standard deviations of rotation (radians), log scale, x and y shift (normalised coordinates),
    # brightness and log contrast.
    STDS = (0.3, 0.14, 0.25, 0.25, 0.2, 0.35)
    STRIP_STDS = (0.0, 0.0, 0.25, 0.125, 0.2, 0.35)
    stds: Tensor

    def __init__(self, geometry: ImageGeometry, target: float) -> None:
        super().__init__(target)
        self.geometry = geometry
        stds = torch.tensor(self.STRIP_STDS if geometry.periodic else self.STDS)
        self.register_buffer("stds", stds.view(-1, 1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        shape = (len(self.stds), len(images), 1, 1)
        is_applied = torch.rand(shape, device=images.device) < self.strength
        parameters = torch.randn(shape, device=images.device) * self.stds * is_applied
        angle, log_scale, shift_x, shift_y, brightness, log_contrast = parameters
        flip_sign = torch.where(torch.rand_like(angle) < self.strength / 2, -1, 1)

        transformed = apply_affine_transform(
            images, self.geometry, angle, log_scale, shift_x, shift_y, flip_sign
        )
        return (transformed + brightness[:, None]) * log_contrast.exp()[:, None], None


class ForwardDiffusion(AdaptiveAugmentation):
    """Computes y = √ᾱₜ · x + √(1 − ᾱₜ) · σ · ε, with ᾱₜ = Π (1 − βₛ) over s ≤ t.

    After Wang et al., "Diffusion-GAN" (2023). `strength` sets the maximum timestep T between `t_min` and
    `t_max`. Half of the images get t = 0, and the others t in 1 to T with probability proportional to t.
    """

    CONDITION_DIM = 1
    BETA_RANGE = (1e-4, 2e-2)
    timesteps: Tensor
    alphas_cumprod: Tensor  # ᾱ, from t = 0

    def __init__(self, target: float, t_min: int, t_max: int, noise_std: float) -> None:
        super().__init__(target)
        self.t_min = t_min
        self.t_max = t_max
        self.noise_std = noise_std
        alphas = 1 - torch.linspace(*self.BETA_RANGE, t_max)
        alphas_cumprod = torch.cat([torch.ones(1), alphas.cumprod(dim=0)])
        self.register_buffer("alphas_cumprod", alphas_cumprod, persistent=False)
        self.register_buffer("timesteps", torch.arange(t_max + 1.0), persistent=False)

    def get_max_timestep(self) -> Tensor:
        """Return the current maximum timestep T."""
        return (self.t_min + self.strength * (self.t_max - self.t_min)).round()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.timesteps * (self.timesteps <= self.get_max_timestep())
        weights[0] = weights.sum()
        t = torch.multinomial(weights, len(images), replacement=True)
        return self.add_noise(images, t, torch.randn_like(images)), t[:, None] / self.t_max

    def add_noise(self, images: Tensor, t: Tensor, noise: Tensor) -> Tensor:
        alpha_bar = self.alphas_cumprod[t].view(-1, 1, 1, 1)
        return alpha_bar.sqrt() * images + (1 - alpha_bar).sqrt() * self.noise_std * noise


def apply_affine_transform(
    images: Tensor,
    geometry: ImageGeometry,
    angle: Tensor,
    log_scale: Tensor,
    shift_x: Tensor,
    shift_y: Tensor,
    flip_sign: Tensor,
) -> Tensor:
    """Resample each image on an affinely transformed grid.

    Each parameter is (B, 1, 1). `angle` is in radians, the shifts are in normalised coordinates, and
    `flip_sign` is −1 for a horizontal flip and 1 otherwise.
    """
    height, width = geometry.height, geometry.width
    x = make_pixel_centres(width, images.device) * flip_sign + shift_x
    y = make_pixel_centres(height, images.device)[:, None] + shift_y
    cos = log_scale.exp() * angle.cos()
    sin = log_scale.exp() * angle.sin()
    x, y = cos * x - sin * (height / width) * y, sin * (width / height) * x + cos * y
    return sample_grid(images, x, y, geometry.periodic)


def apply_capture_jitter(images: Tensor, labels: Tensor, geometry: ImageGeometry) -> Tensor:
    """Simulate another capture of each image, by a small rotation, shift, scaling, shading and noise.

    All images with one label also share a random flip and an arbitrary rotation, which yields a new identity.
    """
    batch_size = len(images)
    device = images.device
    first_index_of_label = (labels[:, None] == labels).int().argmax(dim=1)
    flip, label_rotation = (2 * torch.rand(2, batch_size, 1, 1, device=device) - 1)[:, first_index_of_label]
    angle, log_scale, shift_x, shift_y = torch.randn(4, batch_size, 1, 1, device=device) * CAPTURE_JITTER_STD
    angle = angle + math.pi * label_rotation
    if geometry.periodic:
        shift_x = angle / math.pi
        angle = torch.zeros_like(angle)
        log_scale = torch.zeros_like(log_scale)
    else:
        shift_x = shift_x / 2
        shift_y = shift_y / 2
    transformed = apply_affine_transform(
        images, geometry, angle, log_scale, shift_x, shift_y, torch.where(flip < 0, -1, 1)
    )
    shading = functional.interpolate(
        torch.randn(batch_size, 1, 2, 6, device=device), transformed.shape[2:], mode="bilinear"
    )
    noise = torch.rand_like(flip)[:, None] * torch.randn_like(transformed)
    return transformed + CAPTURE_JITTER_STD * (shading + noise)
