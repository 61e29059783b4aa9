import numpy as np
import pytest

pytest.importorskip("torch")

import irisfast
import torch
from irisfast.encoding.presets import PRESETS
from irisfast.errors import InputError
from irisfast.nn import SoftGabor, soft_hamming, soft_unwrap
from irisfast.nn.ops.soft_codes import align_soft_codes
from irisfast.simulation import simulate_eye, simulate_strip


def to_batch(images):
    return torch.from_numpy(np.array(images)).float()[:, None]


@pytest.mark.parametrize("preset", PRESETS)
def test_soft_unwrap_each_preset_matches_native_unwrap(preset):
    eyes = [simulate_eye(identity, 0) for identity in range(2)]
    images = np.stack([eye.image for eye in eyes])
    boundaries = np.stack([eye.boundaries for eye in eyes])
    native = irisfast.unwrap(images, boundaries, preset=preset).images
    soft = soft_unwrap(to_batch(images), torch.from_numpy(boundaries), preset)[:, 0].numpy()
    assert np.mean(abs(soft - native) <= 1) > 0.9995  # The rest are ties in nearest-neighbour sampling.


@pytest.mark.parametrize("shape", [None, (40, 300), (16, 32)])
@pytest.mark.parametrize("preset", PRESETS)
def test_soft_gabor_thresholded_matches_native_codes(preset, shape):
    gabor = SoftGabor(preset, shape)
    strips = np.random.default_rng(0).integers(256, size=(3, *gabor.shape), dtype=np.uint8)
    codes, _ = irisfast.encode_strips(strips, preset=preset).to_arrays()
    with torch.autocast("cpu"):
        soft = gabor(to_batch(strips)).numpy()
    is_confident = abs(soft) > 1e-3
    assert is_confident.mean() > 0.99 and np.array_equal((soft > 0)[is_confident], codes[is_confident])


def test_soft_hamming_aligned_hard_bits_matches_native_distance():
    strip = simulate_strip(0, 0)[0]
    rotated = [
        np.roll(simulate_strip(0, 1)[0][:, ::step], shift, axis=1) for step, shift in [(1, 74), (-1, -130)]
    ]
    probes = irisfast.encode_strips(np.stack(rotated))
    gallery = irisfast.encode_strips(strip[None])
    matches = irisfast.compare(probes, gallery, [(0, 0), (1, 0)], "all", mirror=True)
    probe_bits, reference_bits = (
        torch.from_numpy((2.0 * c - 1) * m) for c, m in (probes.to_arrays(), gallery.to_arrays())
    )
    probe_bits = align_soft_codes(probe_bits, torch.tensor(matches.shift), torch.tensor(matches.mirrored))
    assert matches.mirrored.tolist() == [False, True]
    distances = soft_hamming(probe_bits, reference_bits, probe_bits * reference_bits != 0)
    np.testing.assert_allclose(distances, matches.distance, atol=1e-6)


def test_soft_hamming_gradient_descent_reduces_native_distance():
    eye = simulate_eye(0, 0)
    impostor = simulate_eye(1, 0)
    boundaries = torch.from_numpy(eye.boundaries[None]).requires_grad_()
    gabor = SoftGabor()
    target = gabor(soft_unwrap(to_batch([impostor.image]), torch.from_numpy(impostor.boundaries[None])))
    image = to_batch([eye.image]).requires_grad_()
    optimizer = torch.optim.Adam([image], 1.0)
    for _ in range(15):
        optimizer.zero_grad()
        soft_hamming(gabor(soft_unwrap(image, boundaries)), target).sum().backward()
        optimizer.step()
    images = np.stack([eye.image, image.detach()[0, 0].clamp(0, 255).byte().numpy(), impostor.image])
    strips = irisfast.unwrap(images, np.stack([eye.boundaries, eye.boundaries, impostor.boundaries]))
    gallery = irisfast.encode_strips(strips.images)
    before, after = irisfast.compare(gallery, gallery, [(0, 2), (1, 2)], 0).distance
    assert before > 0.4 and after < 0.2 and boundaries.grad.abs().sum() > 0


def test_soft_operators_invalid_shapes_raise():
    with pytest.raises(InputError, match=r"\(B, 1, 64, 512\)"):
        SoftGabor()(torch.zeros(1, 1, 32, 256))
    with pytest.raises(InputError, match="boundaries"):
        soft_unwrap(torch.zeros(2, 1, 9, 9), torch.zeros(1, 2, 8, 2))
