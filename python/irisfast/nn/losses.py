"""Adversarial losses, regularisers and metric-learning losses.

Logits have the shape (B,), and σ is the sigmoid: −log σ(x) = softplus(−x), and −log(1 − σ(x)) = softplus(x).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus


def compute_logistic_discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return the logistic discriminator loss, −E log σ(real) − E log(1 − σ(fake))."""
    return softplus(-real_logits).mean() + softplus(fake_logits).mean()


def compute_logistic_generator_loss(fake_logits: Tensor) -> Tensor:
    """Return the non-saturating generator loss, −E log σ(fake)."""
    return softplus(-fake_logits).mean()


def compute_relativistic_average_loss(positive_logits: Tensor, negative_logits: Tensor) -> Tensor:
    """Return the RaGAN loss, −E log σ(positive − E negative) − E log(1 − σ(negative − E positive)).

    Real images are the positives in the discriminator's loss, and generated images in the generator's.
    """
    return compute_logistic_discriminator_loss(
        positive_logits - negative_logits.mean(), negative_logits - positive_logits.mean()
    )


def compute_wasserstein_critic_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return the WGAN critic loss, E fake − E real."""
    return fake_logits.mean() - real_logits.mean()


def compute_hinge_critic_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Return E max(0, 1 + fake) + E max(0, 1 − real), which is the WGAN critic loss with a margin."""
    return (1 + fake_logits).relu().mean() + (1 - real_logits).relu().mean()


def compute_wasserstein_generator_loss(fake_logits: Tensor) -> Tensor:
    """Return the WGAN generator loss, −E fake."""
    return -fake_logits.mean()


def compute_r1_penalty(real_logits: Tensor, real_images: Tensor) -> Tensor:
    """Return the R1 penalty, ½ E |∇D(x)|². `real_logits` must have been computed from `real_images`."""
    return _compute_input_gradients(real_logits, real_images).square().sum(dim=1).mean() / 2


def compute_gradient_penalty(
    critic: Callable[[Tensor], Tensor], real_images: Tensor, fake_images: Tensor, alpha: Tensor
) -> Tensor:
    """Return the WGAN-GP penalty, E (|∇D(x)| − 1)², at x = alpha · real + (1 − alpha) · fake.

    `alpha` (B,) is in [0, 1].
    """
    interpolates = torch.lerp(fake_images, real_images, alpha.view(-1, 1, 1, 1)).detach().requires_grad_()
    return (_compute_input_gradients(critic(interpolates), interpolates).norm(dim=1) - 1).square().mean()


def compute_separation_loss(first: Tensor, second: Tensor, margin: float) -> Tensor:
    """Return E max(0, margin − |first − second|² / 4), which separates unit vectors (B, D) up to `margin`."""
    return (margin - (first - second).square().sum(dim=1) / 4).relu().mean()


def compute_path_lengths(images: Tensor, ws: Tensor, noise: Tensor) -> Tensor:
    """Return |Jᵀ y| (B,) for path length regularisation, with y = noise / √(pixel count).

    It is the root mean square over the layers of the W+ latents `ws` (B, num_ws, w_dim).
    """
    gradients = _compute_input_gradients(images * noise / images[0].numel() ** 0.5, ws)
    return gradients.norm(dim=1) / ws.shape[1] ** 0.5


def compute_decorrelation_loss(codes: Tensor) -> Tensor:
    """Return the mean squared correlation between different dimensions of standardised codes (B, D)."""
    batch_size, code_dim = codes.shape
    return (codes.T @ codes / batch_size).triu(1).square().sum() / max(1, code_dim * (code_dim - 1) // 2)


def compute_batch_hard_triplet_loss(distances: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Return E max(0, margin + an anchor's maximum genuine distance − its minimum impostor distance)."""
    is_genuine = labels[:, None] == labels
    hardest_positive = distances.where(is_genuine, 0).amax(dim=1)
    hardest_negative = distances.where(~is_genuine, 1).amin(dim=1)
    return (margin + hardest_positive - hardest_negative).relu().mean()


def _compute_input_gradients(outputs: Tensor, inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        (gradients,) = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
    return gradients.flatten(1)
