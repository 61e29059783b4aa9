"""Learned non-linear paths through a latent space, after Tzelepis et al., "WarpedGANSpace" (2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.models.dcgan import ConvEncoder
from irisfast.nn.ops.rbf import rbf_shift
from irisfast.runtime.devices import count_devices

# The initial standard deviation of an RBF's exponent over the sphere. At 0, a path's direction is constant.
INITIAL_EXPONENT_STD = 1.1
MAGNITUDE_LOSS_WEIGHT = 0.25


class WarpingNetwork(nn.Module):
    """Moves unit vectors z (B, d) on the sphere, each along the gradient of one of M warping functions.

    fᵐ(z) = Σₖ bₖ exp(−uₖ |z − vₖ|²), and z̄ = z cos ε + t sin ε for the unit tangent t along ∇fᵐ(z).
    """

    def __init__(self, latent_dim: int, num_paths: int, num_centres: int) -> None:
        super().__init__()
        centres = torch.randn(num_paths, num_centres, latent_dim)
        log_scale = math.log(INITIAL_EXPONENT_STD * math.sqrt(latent_dim) / 2)
        self.centres = nn.Parameter(functional.normalize(centres, dim=2))
        self.weights = nn.Parameter(1 - 2 * (torch.arange(num_centres) % 2).float().repeat(num_paths, 1))
        self.log_scales = nn.Parameter(torch.full((num_paths, num_centres), log_scale))

    def forward(self, z: Tensor, paths: Tensor, magnitudes: Tensor) -> Tensor:
        """Apply a sequence of steps, with function indices `paths` (B, steps) and ε `magnitudes` in radians.

        Only the last step propagates gradients to the functions, because the centres' gradient is expensive.
        """
        input_device = z.device
        # torch may support a GPU for which irisfast's kernels were not built.
        has_gpu_kernels = input_device.type == "cuda" and count_devices("auto")
        kernel_device = input_device if has_gpu_kernels else torch.device("cpu")
        z, paths, magnitudes, *parameters = (
            x.to(kernel_device)
            for x in (z.float(), paths, magnitudes, self.centres, self.weights, self.log_scales.exp())
        )
        detached_parameters = [parameter.detach() for parameter in parameters]
        last_step = paths.shape[1] - 1
        for step, (path, magnitude) in enumerate(zip(paths.T, magnitudes.T, strict=True)):
            centres, weights, scales = parameters if step == last_step else detached_parameters
            direction = rbf_shift(z, centres, weights, scales, path, torch.ones_like(magnitude))
            tangent = functional.normalize(direction - z * (direction * z).sum(dim=1, keepdim=True))
            z = z * magnitude.cos()[:, None] + tangent * magnitude.sin()[:, None]
        return z.to(input_device)


class Reconstructor(nn.Module):
    """Predicts the last step's path and magnitude from an image pair, which keeps the paths distinct."""

    def __init__(self, geometry: ImageGeometry, channels: int, num_paths: int) -> None:
        super().__init__()
        self.encoder = ConvEncoder(geometry, channels, num_paths + 1, in_channels=2)

    def compute_loss(
        self, images: Tensor, warped_images: Tensor, paths: Tensor, magnitudes: Tensor
    ) -> Tensor:
        outputs = self.encoder(torch.cat([images, warped_images], dim=1))
        return compute_reconstructor_loss(outputs[:, 1:], outputs[:, 0], paths[:, -1], magnitudes[:, -1])


def compute_reconstructor_loss(
    path_logits: Tensor, predicted_magnitude: Tensor, path: Tensor, magnitude: Tensor
) -> Tensor:
    """Return the cross-entropy of the path index + 0.25 E |ε̄ − ε|."""
    path_loss = functional.cross_entropy(path_logits, path)
    return path_loss + MAGNITUDE_LOSS_WEIGHT * functional.l1_loss(predicted_magnitude, magnitude)
