import urllib.error

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from irisfast.errors import InputError
from irisfast.metrics.realism import compute_fid
from irisfast.nn.extractors import load_extractor

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 40, 48), dtype=np.uint8)


def test_network_embedder_batch_size_and_mixed_shapes_do_not_change_features():
    extractor = load_extractor("random-features", device="cpu")
    expected = extractor(IMAGES)
    extractor.batch_size = 2
    actual = extractor([*IMAGES[:3], IMAGES[0, :32, :32], *IMAGES[3:]])
    np.testing.assert_allclose(np.delete(actual, 3, axis=0), expected, rtol=1e-4, atol=1e-4)


def test_random_features_equal_brightness_distinguish_textures():
    extractor = load_extractor("random-features", device="cpu")
    sorted_rows = np.sort(IMAGES, axis=2)
    baseline_fid = compute_fid(extractor(IMAGES[:3]), extractor(IMAGES[3:]))
    assert compute_fid(extractor(sorted_rows[:3]), extractor(IMAGES[3:])) > 3 * baseline_fid


def test_load_extractor_timm_local_weights_match_model(tmp_path):
    timm = pytest.importorskip("timm")
    network = timm.create_model("test_resnet").eval()
    torch.save(network.state_dict(), tmp_path / "secret-name.pth")
    extractor = load_extractor("timm:test_resnet", tmp_path / "secret-name.pth", "cpu")
    white = torch.ones(1, 3, *extractor.input_size)
    expected = network.forward_head(network.forward_features(white), pre_logits=True)
    np.testing.assert_allclose(extractor(np.full((1, 9, 9), 255, np.uint8)), expected.detach(), atol=1e-4)
    assert "test_resnet" in extractor.name and "secret" not in extractor.name


def test_load_extractor_exported_program_accepts_any_image_count(tmp_path):
    network = torch.nn.Conv2d(1, 5, (40, 48))
    torch.export.save(torch.export.export(network, (torch.zeros(4, 1, 40, 48),)), tmp_path / "network.pt2")
    expected = network(torch.from_numpy(IMAGES)[:, None] / 255).flatten(1).detach()
    np.testing.assert_allclose(
        load_extractor(str(tmp_path / "network.pt2"), device="cpu")(IMAGES), expected, atol=1e-4
    )


def test_load_extractor_offline_error_explains_local_weights(monkeypatch):
    pytest.importorskip("torch_fidelity")

    def raise_url_error(*args, **kwargs):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", raise_url_error)
    with pytest.raises(InputError, match=r"no route.*weights-inception.*--extractor-weights"):
        load_extractor("inception")


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(("name", "package"), [("inception", "torch_fidelity"), ("timm:test_resnet", "timm")])
def test_load_extractor_pickled_code_is_not_executed(tmp_path, name, package):
    pytest.importorskip(package)
    torch.save({"weight": TouchOnUnpickle(tmp_path / "marker")}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="does not contain weights"):
        load_extractor(name, tmp_path / "weights.pth")
    assert not (tmp_path / "marker").exists()


def test_load_extractor_unknown_name_lists_choices():
    with pytest.raises(InputError, match="inception, dinov2"):
        load_extractor("vgg")
