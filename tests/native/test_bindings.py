"""Each binding either rejects an array with an unexpected layout or type, or gives the same result."""

import irisfast
import numpy as np
import pytest
from irisfast import Gallery, InputError, _core
from irisfast.encoding.filter_bank import get_native_filter_bank
from irisfast.encoding.presets import get_preset
from irisfast.io.gallery.templates import CodeShape
from irisfast.matching.config import create_match_config
from irisfast.matching.reductions import BIN_COUNT, HIT_DTYPE, MATCH_DTYPE, NO_NEIGHBOUR, BlockReductions
from irisfast.runtime.devices import DeviceStream
from numpy.testing import assert_equal
from support.seeded_inputs import make_eye_inputs, make_random_codes, make_random_gallery, make_warp_inputs

CPU = DeviceStream()
SMALL_SHAPE = CodeShape(2, 8, 4)
PRESET = get_preset("default")
MATCH_CONFIG = create_match_config(SMALL_SHAPE).to_native()
SHEET = _core.RubberSheet([0.2, 0.8] * 4, 16, True, True, 255)
BANK = get_native_filter_bank(PRESET, 8, 16)
OPTIONAL_ARGUMENTS = {
    "usable",
    "out_centres",
    "out_matrix",
    "out_probe_neighbours",
    "out_gallery_neighbours",
    "out_histograms",
    "out_hits",
}


def match_block(probes, gallery, probe_labels, gallery_labels, stop, **out):
    matrix, probe_neighbours, gallery_neighbours, histograms, hits = out.values()
    block = BlockReductions(
        0,
        0,
        False,
        probe_labels,
        gallery_labels,
        False,
        matrix,
        2,
        probe_neighbours,
        gallery_neighbours,
        histograms,
        1,
        hits,
    )
    return _core.match_block(MATCH_CONFIG, [probes], [gallery], block, CPU, None, stop)


def add_band(taps):
    _core.FilterBank((1, 2, 2), 8, 8, [0, 4], 0.5, -1, (0, 0), 1).add_band(0, taps, (1, 1))


def call_warp(kernel, rows, **arrays):
    values = tuple(arrays.values())
    kernel(values[:7], values[7] if len(values) == 8 else values[7:], rows, CPU)


def create_warp_calls(dtype):
    *inputs, shift_gradient = make_warp_inputs(3, 2, 4, 5, 0.1, dtype)
    named_inputs = dict(zip(("z", "centres", "weights", "scales", "index", "magnitude"), inputs, strict=True))
    gradients = {
        f"out_{name}": np.zeros_like(array) for name, array in named_inputs.items() if name != "index"
    }
    state = np.ones((3, 14), dtype)
    rows = {"rows": np.arange(3)}
    calls = {
        "forward": rows | named_inputs | {"out_state": state, "out_shift": shift_gradient},
        "backward": rows | named_inputs | {"out_state": state, "shift_gradient": shift_gradient} | gradients,
    }
    return {
        f"warp_{direction}_{dtype}": (
            lambda direction=direction, **a: call_warp(getattr(_core, f"warp_{direction}_{dtype}"), **a),
            arrays,
        )
        for direction, arrays in calls.items()
    }


def pass_positionally(function, *leading, trailing=()):
    return lambda **arrays: function(*leading, *arrays.values(), *trailing)


def create_bindings():
    """Map each binding's name to a caller and valid arrays. The names of outputs begin with "out"."""
    images, boundaries, usable = make_eye_inputs(2, height=40, width=48)
    eyes = {"images": images, "usable": usable, "boundaries": boundaries}
    codes, masks = make_random_codes(2, 0, SMALL_SHAPE)
    sets = {
        name: make_random_gallery(3, seed, SMALL_SHAPE).templates.to_numpy()
        for seed, name in enumerate(["probes", "gallery"])
    }
    templates = {"out": np.zeros((2, *PRESET.shape.packed), np.uint64)}
    strips = {"strips": images[:, :8, :16].copy(), "usable": usable[:, :8, :16].copy()}
    labels = np.arange(3, dtype=np.int32)
    empty_neighbours = np.full((3, 2), NO_NEIGHBOUR, np.uint64)
    reductions = {
        "out_matrix": np.zeros((3, 3), np.float32),
        "out_probe_neighbours": empty_neighbours,
        "out_gallery_neighbours": empty_neighbours,
        "out_histograms": np.zeros((2, BIN_COUNT + 2), np.int64),
        "out_hits": np.zeros(9, HIT_DTYPE),
    }
    single_image = {"image": images[0], "mask": usable[0]}
    return {
        "pack_templates": (
            pass_positionally(_core.pack_templates, trailing=[CPU]),
            {"codes": codes, "masks": masks, "out": sets["probes"][:2]},
        ),
        "unwrap_eyes": (
            pass_positionally(_core.unwrap_eyes, SHEET, trailing=[CPU]),
            eyes | {f"out_{name}": array for name, array in strips.items()},
        ),
        "encode_strips": (pass_positionally(_core.encode_strips, BANK, trailing=[CPU]), strips | templates),
        "encode_eyes": (pass_positionally(_core.encode_eyes, SHEET, BANK, trailing=[CPU]), eyes | templates),
        "FilterBank": (add_band, {"taps": np.ones((4, 3, 3), np.int16)}),
        "match_block": (
            match_block,
            sets
            | {"probe_labels": labels, "gallery_labels": labels, "stop": np.zeros(1, np.uint8)}
            | reductions,
        ),
        "match_pairs": (
            lambda probes, gallery, pairs, out: _core.match_pairs(
                MATCH_CONFIG, [probes], [gallery], pairs, out, CPU
            ),
            sets | {"pairs": np.array([[0, 1], [2, 2]]), "out": np.zeros(2, MATCH_DTYPE)},
        ),
        "segment_eye": (lambda image: _core.segment_eye(image)[1], {"image": images[0]}),
        "segment_strip": (lambda image: _core.segment_strip(image), {"image": images[0]}),
        "compute_eye_statistics": (
            pass_positionally(_core.compute_eye_statistics, trailing=[(24, 20, 5), (24, 20, 15)]),
            single_image,
        ),
        "compute_strip_statistics": (pass_positionally(_core.compute_strip_statistics), single_image),
        **create_warp_calls("float32"),
        **create_warp_calls("float64"),
    }


BINDINGS = create_bindings()


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def make_misaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


# Each function returns the same values in another memory layout.
LAYOUTS = {
    "read-only": make_read_only,
    "misaligned": make_misaligned,
    "Fortran order": lambda array: array.copy(order="F"),
    "every other item": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "backwards": lambda array: array[::-1].copy()[::-1],
}


def generate_invalid_arrays(array):
    """Yield invalid replacements for `array`, many of which have the same bytes."""
    kinds = {f"{kind}{array.itemsize}" for kind in "iufS"} - {"f1", "i12", "u12", "f12", "i16", "u16"}
    yield from (array.copy().view(kind) for kind in kinds if np.dtype(kind) != array.dtype and kind != "u1")
    if array.itemsize > 1:
        yield array.copy().view(array.dtype.newbyteorder())
    yield from (np.zeros(array.shape, object), array[None].copy(), "text")


def call_binding(name, **overrides):
    call, valid_arrays = BINDINGS[name]
    arrays = {key: array.copy() for key, array in valid_arrays.items()} | overrides
    return call(**arrays), {key: array for key, array in arrays.items() if key.startswith("out")}


def test_bindings_table_covers_every_array_function():
    without_arrays = {"get_isa", "select_isa", "list_supported_isas", "count_devices", "get_device_name"}
    plain_values = {
        "NativeMatchConfig",
        "RubberSheet",
        "EyeMeasurements",
        "ScoreKind",
        "CpuAlgorithm",
        "CudaAlgorithm",
    }
    actual = {name for name, value in vars(_core).items() if callable(value) and not name.startswith("_")}
    assert actual - without_arrays - plain_values == set(BINDINGS)


@pytest.mark.parametrize("name", BINDINGS)
def test_binding_other_layout_is_rejected_or_gives_same_result(name):
    expected = call_binding(name)
    for key, array in BINDINGS[name][1].items():
        for layout, transform in LAYOUTS.items():
            try:
                actual = call_binding(name, **{key: transform(array)})
            except InputError:
                assert layout != "read-only" or key.startswith("out")
            else:
                assert layout != "read-only" or not key.startswith("out")
                assert_equal(actual, expected, f"{key}, {layout}")


@pytest.mark.parametrize("name", BINDINGS)
def test_binding_other_dtype_or_rank_is_rejected(name):
    for key, array in BINDINGS[name][1].items():
        required = key not in OPTIONAL_ARGUMENTS
        for invalid_array in (*generate_invalid_arrays(array), *[None] * required):
            with pytest.raises((InputError, TypeError)):
                call_binding(name, **{key: invalid_array})


@pytest.mark.parametrize("name", BINDINGS)
def test_binding_empty_array_is_rejected_unless_it_means_no_work(name):
    accepted = set()
    for key, array in BINDINGS[name][1].items():
        for axis in range(array.ndim):
            try:
                call_binding(name, **{key: array.take([], axis)})
            except InputError:
                continue
            accepted.add((key, axis))
    assert accepted <= {("rows", 0), ("out_hits", 0)}


def compute_public_results(transform):
    images, boundaries, usable = map(transform, make_eye_inputs(3))
    strips = irisfast.unwrap(images, boundaries, usable)
    codes, masks = map(transform, make_random_codes(3, 0, SMALL_SHAPE))
    gallery = Gallery.from_arrays(codes, masks)
    galleries = [
        gallery,
        Gallery.from_packed([transform(gallery.templates.to_numpy())], SMALL_SHAPE),
        irisfast.encode_segmented(images, boundaries, usable),
        irisfast.encode_strips(transform(strips.images), transform(strips.masks)),
    ]
    pairs = transform(np.array([[0, 1], [2, 0]]))[: len(gallery)]
    return vars(strips), [
        (gallery.to_arrays(), vars(irisfast.compare(gallery, gallery, pairs))) for gallery in galleries
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_public_functions_any_layout_give_same_results(layout):
    assert_equal(compute_public_results(LAYOUTS[layout]), compute_public_results(lambda array: array))


def test_public_functions_empty_arrays_return_empty_results():
    strips, gallery_results = compute_public_results(lambda array: array[:0])
    assert len(strips["images"]) == 0
    assert [(len(codes), len(matches["distance"])) for (codes, _), matches in gallery_results] == [(0, 0)] * 4


@pytest.mark.parametrize(
    ("min_shift", "max_shift", "message"),
    [
        (2, 3, r"min_shift \(2\) to max_shift \(3\) must include 0"),
        (-4, 4, r"more shifts than the code has columns \(8\)"),
    ],
)
def test_match_config_invalid_shifts_error_names_the_values(min_shift, max_shift, message):
    with pytest.raises(InputError, match=message):
        _core.NativeMatchConfig(SMALL_SHAPE, _core.ScoreKind.HAMMING, min_shift, max_shift, 1, False)


def test_pack_templates_wrong_mask_shape_error_names_the_array_and_both_shapes():
    with pytest.raises(InputError, match=r"masks must have shape \(2, 2, 8, 4\), not \(1, 2, 8, 4\)"):
        call_binding("pack_templates", masks=np.ones((1, 2, 8, 4), bool))
