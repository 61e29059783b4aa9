"""The scaling cases that start from templates."""

import json
import shutil
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from bench.scaling.case import Case, Operation
from bench.scaling.kernel_timer import extrapolate_matching, time_kernels

if TYPE_CHECKING:
    import numpy as np
    from irisfast import Gallery

GALLERY_PATH = Path("set.iris")
PROBES_PATH = Path("probes.iris")
JSONL_PATH = Path("set.jsonl")
PROBE_COUNT = 10
MAX_UNPACKED_COUNT = 50_000  # as bool arrays, 200,000 templates take 6.6 GB


def write_gallery(count: int) -> None:
    from bench.common.random_templates import create_clustered_gallery

    create_clustered_gallery(count, 0).save(GALLERY_PATH)
    create_clustered_gallery(PROBE_COUNT, 1).save(PROBES_PATH)


def write_jsonl(count: int) -> None:
    from irisfast.io.formats.open_iris import write_templates

    write_templates(open_gallery(), JSONL_PATH)


def open_gallery(path: Path = GALLERY_PATH) -> "Gallery":
    from irisfast import Gallery

    return Gallery.open(path)


def create_bit_arrays(count: int) -> "np.ndarray":
    """Return bool (2, count, rows, columns, bits): the probes' codes and masks, repeated."""
    import numpy as np

    return np.stack(open_gallery(PROBES_PATH).to_arrays()).take(np.arange(count) % PROBE_COUNT, axis=1)


def prepare_import(count: int) -> Operation:
    return partial(import_module, "irisfast")


def prepare_open(count: int) -> Operation:
    open_gallery(PROBES_PATH)  # imports the reader
    return open_gallery


def prepare_save(count: int) -> Operation:
    return partial(open_gallery().save, "saved.iris")


def prepare_from_arrays(count: int) -> Operation:
    from irisfast import Gallery

    codes, masks = create_bit_arrays(count)
    return partial(Gallery.from_arrays, codes, masks)


def prepare_to_arrays(count: int) -> Operation:
    return open_gallery().to_arrays


def prepare_distances(count: int) -> Operation:
    from irisfast import distances

    return partial(distances, open_gallery(PROBES_PATH), open_gallery())


def prepare_search(count: int) -> Operation:
    from irisfast import search

    return partial(search, open_gallery(PROBES_PATH), open_gallery(), 10)


def prepare_within(count: int) -> Operation:
    from irisfast import within

    return partial(within, open_gallery(PROBES_PATH), open_gallery(), 0.35)


def prepare_compare(count: int) -> Operation:
    import numpy as np
    from irisfast import compare

    gallery = open_gallery()
    return partial(compare, gallery, gallery, np.random.default_rng(0).integers(count, size=(5 * count, 2)))


def prepare_file_read(count: int) -> Operation:
    def read_file() -> None:
        with GALLERY_PATH.open("rb", 0) as file:
            while file.read(1 << 20):
                pass

    return read_file


def prepare_file_copy(path: Path, count: int) -> Operation:
    return partial(shutil.copyfile, path, path.with_stem("copy"))


def prepare_packbits(count: int) -> Operation:
    import numpy as np

    return partial(np.packbits, create_bit_arrays(count))


def prepare_array_fill(count: int) -> Operation:
    import numpy as np

    return partial(np.ones, (2, count, *open_gallery().shape), bool)


def prepare_json_parsing(count: int) -> Operation:
    def parse_lines() -> None:
        with JSONL_PATH.open("rb") as file:
            for line in file:
                json.loads(line)

    return parse_lines


_create_case = partial(Case, inputs=(write_gallery,))
_create_matching_case = partial(_create_case, instrument=time_kernels)
_create_all_pairs_case = partial(_create_case, instrument=extrapolate_matching)

CASES = [
    Case("import irisfast", prepare_import, max_count=1),
    Case("irisfast --help", "irisfast --help", max_count=1),
    Case("irisfast info", "irisfast info", max_count=1),
    _create_case("Gallery.open", prepare_open, baseline=prepare_file_read),
    _create_case("Gallery.save", prepare_save, baseline=partial(prepare_file_copy, GALLERY_PATH)),
    _create_case(
        "Gallery.from_arrays", prepare_from_arrays, baseline=prepare_packbits, max_count=MAX_UNPACKED_COUNT
    ),
    _create_case(
        "Gallery.to_arrays", prepare_to_arrays, baseline=prepare_array_fill, max_count=MAX_UNPACKED_COUNT
    ),
    _create_matching_case("distances, 10 × n", prepare_distances),
    _create_matching_case("search, 10 in n", prepare_search),
    _create_matching_case("within, 10 in n", prepare_within),
    _create_matching_case("compare, 5 n pairs", prepare_compare),
    _create_matching_case("irisfast search, 10 in n", "irisfast search probes.iris set.iris -o few.csv"),
    _create_matching_case(
        "irisfast search, n in 10, -k 5", "irisfast search set.iris probes.iris -k5 -o k.csv"
    ),
    _create_all_pairs_case(
        "irisfast search, all pairs", "irisfast search set.iris set.iris -o all.csv --threads 1"
    ),
    _create_all_pairs_case("irisfast evaluate", "irisfast evaluate set.iris -o evaluation --threads 1"),
    _create_all_pairs_case("irisfast dedupe", "irisfast dedupe set.iris -o groups.csv --threads 1"),
    _create_case(
        "irisfast convert, to .jsonl",
        "irisfast convert set.iris set.jsonl",
        baseline=partial(prepare_file_copy, JSONL_PATH),
    ),
    Case(
        "irisfast convert, from .jsonl",
        "irisfast convert set.jsonl imported.iris",
        inputs=(write_gallery, write_jsonl),
        baseline=prepare_json_parsing,
    ),
]
