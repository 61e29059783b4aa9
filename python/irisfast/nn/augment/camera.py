"""Augments labelled images to imitate other cameras, and computes the segmenter's target maps.

A few simulated or single-camera images must generalise to all cameras, so pose, tone curve, illumination and
occlusion all vary widely.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from irisfast.encoding.model_segmentation import EDGE_WIDTH
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.ops.grid_sampling import make_pixel_centres, sample_grid

STORED_CROP_SCALE = (
    1.5  # The width of a stored crop over that of the network's input, which leaves room to transform it.
)
EMPTY_DISC_RADIUS = -1000.0  # The radius of a disc that contains no pixel.

ROTATION_STD = 0.2  # radians
LOG_SCALE_STD = 0.09
LOG_ANISOTROPY_STD = 0.07
SHIFT_STD = 0.07  # normalised coordinates
OUTLIER_PROBABILITY = 0.25
OUTLIER_STD_MULTIPLIER = 3.0  # Applies to an outlier's scale and shift.
UNIFORM_ROTATION_PROBABILITY = 0.25

TONE_CURVE_SEGMENTS = 4
LOG_TONE_SLOPE_STD = 0.55
SHADING_STD = 0.15
MAX_GRAIN_STD = 0.12
MAX_NOISE_STD = 0.025

BORDER_PROBABILITY = 0.15
OCCLUSION_PROBABILITY = 0.5
NOISE_IMAGE_PROBABILITY = 0.05


def augment_with_targets(
    images: Tensor, masks: Tensor, discs: Tensor, geometry: ImageGeometry
) -> tuple[Tensor, Tensor]:
    """Return augmented images and their target maps, which are NaN where the label is unknown.

    `images` in [−1, 1] and `masks` in [0, 1] are (B, 1, H, W). `discs` (B, 2, 2 + rays) holds the centre and
    the radii of the pupil and of the limbus.
    """
    x, y, scale = _sample_random_grid(images, geometry)
    intensities, targets = _resample_with_targets(images, masks, discs, x, y, scale, geometry)
    intensities, occlusion = _add_occlusions(_augment_illumination((intensities + 1) / 2))
    targets[:, :1] *= 1 - occlusion
    if not geometry.periodic:
        is_noise_image = _sample_bernoulli(intensities, NOISE_IMAGE_PROBABILITY)  # An example without an eye.
        intensities = torch.where(is_noise_image, _sample_noise_image(intensities), intensities)
        targets = torch.where(is_noise_image, 0, targets)
    return 2 * _add_sensor_effects(intensities) - 1, targets


def centre_crop_with_targets(
    images: Tensor, masks: Tensor, discs: Tensor, geometry: ImageGeometry
) -> tuple[Tensor, Tensor]:
    """Return the images without their margin and without augmentation, and their target maps."""
    scale = images.new_ones(len(images), 1, 1)
    x = scale * make_pixel_centres(geometry.width, images.device)
    y = scale * make_pixel_centres(geometry.height, images.device)[:, None]
    return _resample_with_targets(images, masks, discs, x, y, scale, geometry)


def _sample_random_grid(images: Tensor, geometry: ImageGeometry) -> tuple[Tensor, Tensor, Tensor]:
    """Return each output pixel's normalised x and y in the centre crop, and each image's scale factor."""
    normal = torch.randn(6, len(images), 1, 1, device=images.device)
    u_flip, u_rotation, u_outlier, u_uniform_rotation = torch.rand(4, len(images), 1, 1, device=images.device)
    x = make_pixel_centres(geometry.width, images.device) * torch.where(u_flip < 0.5, -1, 1)
    y = make_pixel_centres(geometry.height, images.device)[:, None]
    if geometry.periodic:  # A boundary error displaces a strip's rows sinusoidally.
        row_offset = normal[0] + normal[1] * torch.cos(math.pi * x + 4 * normal[2])
        return x + 2 * u_rotation, y + SHIFT_STD * row_offset, torch.ones_like(u_rotation)
    std_multiplier = torch.where(u_outlier < OUTLIER_PROBABILITY, OUTLIER_STD_MULTIPLIER, 1)
    log_scale, shift_x, shift_y = normal[:3] * std_multiplier
    angle = torch.where(
        u_uniform_rotation < UNIFORM_ROTATION_PROBABILITY, 2 * math.pi * u_rotation, ROTATION_STD * normal[3]
    )
    scale = (LOG_SCALE_STD * log_scale).exp()
    anisotropy = (LOG_ANISOTROPY_STD * normal[4]).exp()
    x = scale * anisotropy * x + SHIFT_STD * shift_x
    y = scale / anisotropy * y + SHIFT_STD * shift_y
    return angle.cos() * x - angle.sin() * y, angle.sin() * x + angle.cos() * y, scale


def _resample_with_targets(
    images: Tensor, masks: Tensor, discs: Tensor, x: Tensor, y: Tensor, scale: Tensor, geometry: ImageGeometry
) -> tuple[Tensor, Tensor]:
    """Return the images and their target maps at (x, y). Outside a stored crop, its edge is replicated."""
    stacked = torch.cat([images, masks], dim=1)
    if geometry.periodic:
        return sample_grid(stacked, x, y, periodic=True).split(1, dim=1)
    x = x / STORED_CROP_SCALE
    y = y / STORED_CROP_SCALE
    crop_size = images.shape[-1]
    images, masks = sample_grid(stacked, x.clamp(-1, 1), y.clamp(-1, 1), periodic=False).split(1, dim=1)
    distances = _compute_signed_distances(discs, ((x + 1) * crop_size - 1) / 2, ((y + 1) * crop_size - 1) / 2)
    return images, torch.cat([masks, torch.sigmoid(distances / (EDGE_WIDTH * scale[:, None]))], dim=1)


def _compute_signed_distances(discs: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return the radial distance (B, 2, H, W) from each position to each disc's boundary, positive inside."""
    centres = discs[..., :2, None, None].nan_to_num()
    radii = discs[..., 2:]
    ray_count = radii.shape[-1]
    x = x[:, None] - centres[:, :, 0]
    y = y[:, None] - centres[:, :, 1]
    # The radii are tiled twice and the index is offset by one period, so that it is never negative.
    ray_index = (torch.atan2(y, x) * (ray_count / (2 * math.pi)) + (ray_count + 0.5)).long()
    return radii.repeat(1, 1, 2).gather(2, ray_index.flatten(2)).view_as(ray_index) - torch.hypot(x, y)


def _augment_illumination(images: Tensor) -> Tensor:
    """Apply a random monotonic tone curve, non-uniform illumination and multiplicative grain."""
    normal = torch.randn(TONE_CURVE_SEGMENTS, len(images), 1, 1, 1, device=images.device)
    slopes = (LOG_TONE_SLOPE_STD * normal).exp()
    tone_mapped = sum(
        slope * (TONE_CURVE_SEGMENTS * images - segment).clamp(0, 1) for segment, slope in enumerate(slopes)
    )
    shading = SHADING_STD * _sample_smooth_noise(images, 32, 32)
    grain = MAX_GRAIN_STD * _sample_uniform(images) * _sample_smooth_noise(images, 4, 4)
    return tone_mapped / slopes.sum(dim=0) * (0.8 + _sample_uniform(images) / 2 + (shading + grain))


def _add_occlusions(images: Tensor) -> tuple[Tensor, Tensor]:
    """Add dark streaks, bright spots and a constant border. Also return each pixel's occluded fraction."""
    streak_noise = _sample_smooth_noise(images, 16, 2) + _sample_smooth_noise(images, 32, 32)
    streaks = (2 * streak_noise - 3.6).clamp(0, 1) * _sample_bernoulli(images, OCCLUSION_PROBABILITY)
    spot_noise = _sample_smooth_noise(images, 8, 8)
    spots = (5 * spot_noise - 11).clamp(0, 1) * _sample_bernoulli(images, OCCLUSION_PROBABILITY)
    images = (images * (1 - 0.85 * streaks)).lerp(torch.ones_like(images), spots)
    x = make_pixel_centres(images.shape[3], images.device)
    y = make_pixel_centres(images.shape[2], images.device)[:, None]
    left, right, top, bottom = (1.3 - 0.7 * _sample_uniform(images) for _ in range(4))
    is_outside = (x < -left) | (x > right) | (y < -top) | (y > bottom)
    is_border = is_outside & _sample_bernoulli(images, BORDER_PROBABILITY)
    images = torch.where(is_border, (_sample_uniform(images) - 0.4).relu(), images)
    return images, torch.maximum(streaks, spots).masked_fill(is_border, 1)


def _add_sensor_effects(images: Tensor) -> Tensor:
    """Blur or sharpen, add noise, and clip to [0, 1]."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    vertical_sums = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    blurred = (vertical_sums[..., :-2] + vertical_sums[..., 1:-1] + vertical_sums[..., 2:]) / 9
    images = images.lerp(blurred, 2.2 * _sample_uniform(images) - 1.2)
    return (images + MAX_NOISE_STD * _sample_uniform(images) ** 2 * torch.randn_like(images)).clamp(0, 1)


def _sample_noise_image(like: Tensor) -> Tensor:
    fine, coarse = (
        2 * _sample_uniform(like) ** 2 * _sample_smooth_noise(like, size, size) for size in (8, 32)
    )
    return torch.sigmoid(fine + coarse)


def _sample_smooth_noise(like: Tensor, cell_height: int, cell_width: int) -> Tensor:
    """Return bilinearly upsampled noise with a standard deviation of about 1. Cell sizes are in pixels."""
    grid_shape = like.shape[2] // cell_height + 1, like.shape[3] // cell_width + 1
    noise = torch.randn(len(like), 1, *grid_shape, device=like.device)
    return functional.interpolate(noise, like.shape[2:], mode="bilinear")


def _sample_uniform(like: Tensor) -> Tensor:
    return torch.rand(len(like), 1, 1, 1, device=like.device)


def _sample_bernoulli(like: Tensor, probability: float) -> Tensor:
    return _sample_uniform(like) < probability
