"""Feature extractors for the realism metrics. Each is an `irisfast.metrics.realism.Embedder`."""

import hashlib
import io
import itertools
import pickle
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from irisfast.errors import InputError, get_first_line
from irisfast.metrics.realism import Embedder
from irisfast.nn import require_modules
from irisfast.nn.devices import resolve_torch_device
from irisfast.nn.matcher import DeepMatcher

TIMM_PREFIX = "timm:"
MATCHER_PREFIX = "matcher:"
DINOV2_MODELS = {
    "dinov2": "vit_large_patch14_dinov2.lvd142m",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}
DINOV2_INPUT_SIZE = 224
RANDOM_FEATURES = "random-features"
EXTRACTOR_CHOICES = (
    f"inception, {', '.join(DINOV2_MODELS)}, {TIMM_PREFIX}MODEL, {MATCHER_PREFIX}RUN, {RANDOM_FEATURES}, "
    "or a .pt2 file"
)


class NetworkEmbedder:
    """Adapts a network that maps images (B, channels, H, W) to features to the `Embedder` protocol.

    Images are resized to `input_size` (height, width) unless that is None, and normalised as
    (grey / 255 − mean) / std, with one channel for each entry of `mean`.
    """

    def __init__(
        self,
        network: Callable[[Tensor], Tensor],
        name: str,
        input_size: tuple[int, int] | None,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        device: str | torch.device = "auto",
        batch_size: int = 32,
    ) -> None:
        self.name = name
        self.input_size = input_size
        self.batch_size = batch_size
        self.device = resolve_torch_device(device)
        self.network = network.to(self.device).eval() if isinstance(network, nn.Module) else network
        self.mean = torch.tensor(mean, device=self.device).view(-1, 1, 1)
        self.std = torch.tensor(std, device=self.device).view(-1, 1, 1)

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        features = []
        for _, same_shape_images in itertools.groupby(images, key=np.shape):
            while batch := list(itertools.islice(same_shape_images, self.batch_size)):
                inputs = self._preprocess_batch(np.stack(batch))
                features.append(self.network(inputs).flatten(1).float().cpu().numpy())
        if not features:
            raise InputError("images is empty: feature extraction requires at least one image")
        return np.concatenate(features)

    def _preprocess_batch(self, images: np.ndarray) -> Tensor:
        if images.dtype != np.uint8 or images.ndim != 3:
            raise InputError(f"images must be greyscale uint8 (H, W), not {images.dtype} {images.shape[1:]}")
        x = torch.from_numpy(images).to(self.device)[:, None] / 255
        if self.input_size is not None:
            x = functional.interpolate(x, self.input_size, mode="bicubic", antialias=True).clamp(0, 1)
        return (x - self.mean) / self.std


class RandomFeatures(nn.Module):
    """Computes the mean response of each filter of a fixed, untrained convolutional network, at four scales.

    It needs no download, and ranks the snapshots of a run. Its FID is not comparable with a published one.
    """

    INPUT_SIZE = (128, 128)
    CHANNELS = (1, 32, 64, 128, 256)

    def __init__(self) -> None:
        super().__init__()
        rng = np.random.RandomState(0)  # NumPy guarantees that this generator's stream never changes.
        self.filters = nn.ParameterList()
        for in_channels, out_channels in itertools.pairwise(self.CHANNELS):
            weight = rng.standard_normal((out_channels, in_channels, 3, 3)) * np.sqrt(2 / (in_channels * 9))
            self.filters.append(torch.from_numpy(weight).float())

    def forward(self, x: Tensor) -> Tensor:
        means = []
        for weight in self.filters:
            x = functional.conv2d(x, weight, stride=2).relu()
            means.append(x.mean(dim=(2, 3)))
        return torch.cat(means, dim=1)


def load_extractor(
    name: str = "inception", weights: str | Path | None = None, device: str | torch.device = "auto"
) -> Embedder:
    """Load the feature extractor called `name`, which takes the same values as `--extractor`.

    `weights` is the path of a local weights file to use instead of downloading one.
    """
    weights_path = None if weights is None else _require_file(weights)
    device = resolve_torch_device(device)
    if name == "inception":
        return _load_inception(weights_path, device)
    if name in DINOV2_MODELS:
        return _load_timm_model(DINOV2_MODELS[name], weights_path, device, img_size=DINOV2_INPUT_SIZE)
    if name.startswith(TIMM_PREFIX):
        return _load_timm_model(name.removeprefix(TIMM_PREFIX), weights_path, device)
    if name != RANDOM_FEATURES and not name.startswith(MATCHER_PREFIX) and not name.endswith(".pt2"):
        raise InputError(f"unknown extractor {name!r}: choose {EXTRACTOR_CHOICES}")
    if weights_path is not None:
        raise InputError(f"extractor {name} takes no separate weights: omit weights (--extractor-weights)")
    if name == RANDOM_FEATURES:
        return NetworkEmbedder(RandomFeatures(), name, RandomFeatures.INPUT_SIZE, (0.5,), (0.25,), device)
    if name.startswith(MATCHER_PREFIX):
        return DeepMatcher(name.removeprefix(MATCHER_PREFIX), device)
    return _load_exported_program(_require_file(name), device)


def _load_inception(weights_path: Path | None, device: torch.device) -> NetworkEmbedder:
    """Load the 2015 TensorFlow Inception that published FIDs use. It does its own resizing."""
    require_modules("torch_fidelity")
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

    try:
        if weights_path is None:
            state_dict = torch.hub.load_state_dict_from_url(
                URL_INCEPTION_V3, map_location="cpu", weights_only=True
            )
        else:
            state_dict = torch.load(weights_path, map_location="cpu", weights_only=True)
        # torch-fidelity unpickles its input unrestricted, so it receives only what passed `weights_only`.
        buffer = io.BytesIO()
        torch.save(state_dict, buffer)
        buffer.seek(0)
        network = FeatureExtractorInceptionV3("inception", ["2048"], buffer).to(device)
    except Exception as error:  # A failed download and an invalid file each raise many exception types.
        raise _make_weights_error("Inception", URL_INCEPTION_V3, weights_path, error) from error

    def extract_features(x: Tensor) -> Tensor:
        return network((x * 255).round().to(torch.uint8))[0]

    name = _format_extractor_name("inception-2015", weights_path)
    return NetworkEmbedder(extract_features, name, None, (0.0,) * 3, (1.0,) * 3, device)


def _load_timm_model(
    model_name: str, weights_path: Path | None, device: torch.device, img_size: int | None = None
) -> NetworkEmbedder:
    require_modules("timm")
    import timm

    if not timm.is_model(model_name):
        raise InputError(f"timm has no model called {model_name!r}")
    overlay = None if weights_path is None else {"file": str(weights_path), "custom_load": False}
    try:
        network = timm.create_model(
            model_name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, img_size=img_size
        )
    except Exception as error:
        download_source = f"model.safetensors of timm/{model_name} on Hugging Face"
        raise _make_weights_error(model_name, download_source, weights_path, error) from error
    network.to(memory_format=torch.channels_last)  # Twice as fast for convolutions on a CPU.
    data_config = timm.data.resolve_model_data_config(network)
    input_size = data_config["input_size"][1:] if img_size is None else (img_size, img_size)
    name = _format_extractor_name(TIMM_PREFIX + model_name, weights_path)
    return NetworkEmbedder(network, name, input_size, data_config["mean"], data_config["std"], device)


def _load_exported_program(path: Path, device: torch.device) -> NetworkEmbedder:
    """Load a network saved by `torch.export.save`. Its input is in [0, 1], with its example input's shape."""
    from torch.export.passes import move_to_device_pass

    try:
        program = move_to_device_pass(torch.export.load(path), device)
        (input_name,) = program.graph_signature.user_inputs
        (example,) = (node.meta["val"] for node in program.graph.nodes if node.name == input_name)
        batch_size, channels, height, width = (int(extent) for extent in example.shape)
    except (RuntimeError, ValueError, OSError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not an exported network with one input (B, C, H, W): {error}") from error
    network = program.module()

    def extract_features(x: Tensor) -> Tensor:
        # The batch size may be static, so a partial batch is zero-padded.
        return network(functional.pad(x, (0,) * 7 + (batch_size - len(x),)))[: len(x)]

    name = _format_extractor_name("exported", path)
    mean = (0.0,) * channels
    std = (1.0,) * channels
    return NetworkEmbedder(extract_features, name, (height, width), mean, std, device, batch_size)


def _require_file(path: str | Path) -> Path:
    if not Path(path).is_file():
        raise InputError(f"the extractor file {path} does not exist")
    return Path(path)


def _format_extractor_name(network_name: str, weights_path: Path | None) -> str:
    """Return the name for reports. Local weights appear as a hash, which unlike a path is safe to publish."""
    if weights_path is None:
        return network_name
    with weights_path.open("rb") as file:
        return f"{network_name} (weights {hashlib.file_digest(file, 'sha256').hexdigest()[:8]})"


def _make_weights_error(
    network_name: str, download_source: str, weights_path: Path | None, error: Exception
) -> InputError:
    cause = get_first_line(error)
    if weights_path is not None:
        return InputError(
            f"{weights_path} does not contain weights for {network_name} ({cause}). The default weights are "
            f"{download_source}"
        )
    return InputError(
        f"the weights for {network_name} could not be downloaded ({cause}). Download {download_source} on "
        "another machine and pass the file as weights (--extractor-weights), or use the extractor "
        f"{RANDOM_FEATURES}, which needs no weights"
    )
