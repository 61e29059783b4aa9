from dataclasses import replace

import numpy as np
from irisfast import Gallery
from irisfast.io.gallery.gallery import Failure
from support.commands import run_cli
from support.files import read_csv
from support.seeded_inputs import make_random_codes


def run_search(directory, *options):
    codes, masks = make_random_codes(4, 0)
    Gallery.from_arrays(codes, masks, identities="wxyz", names="abcd").save(directory / "gallery.iris")
    masks[0] = False
    probes = Gallery.from_arrays(
        np.roll(codes[::2], -8, 2), np.roll(masks[::2], -8, 2), names=["blank", "=rotated"]
    )
    replace(probes, failures=[Failure("closed.png", "no pupil")]).save(directory / "probes.iris")
    paths = [str(directory / name) for name in ("probes.iris", "gallery.iris", "out.csv")]
    assert run_cli("search", *paths[:2], "-o", paths[2], *options) == 0
    return read_csv(paths[2])


def test_search_command_matched_masked_and_failed_probes_each_have_a_row(tmp_path):
    matched, blank, failed = run_search(tmp_path)
    assert [
        matched[name] for name in ("probe", "gallery", "gallery_identity", "distance", "shift", "rotation")
    ] == ["'=rotated", "c", "y", "0.0", "8", "11.25"]
    assert (blank["probe"], blank["gallery"]) == ("blank", "")
    assert "too few bits" in blank["reason"]
    assert (failed["probe"], failed["reason"]) == ("closed.png", "no pupil")


def test_search_command_with_threshold_lists_only_pairs_within_it(tmp_path):
    assert [row["gallery"] for row in run_search(tmp_path, "--threshold=0.3") if row["gallery"]] == ["c"]
    assert not any(row["gallery"] for row in run_search(tmp_path, "--threshold=0.3", "--shifts=7"))
