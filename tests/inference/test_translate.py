"""Tests of `translate`, with runs that were trained for one step."""

import shutil
import stat
from collections import Counter

import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.inference import translate as translate_module
from irisfast.io.datasets.domains import assign_domains
from irisfast.io.datasets.image_set import open_set
from irisfast.io.formats.images import compute_content_digest, read_image
from irisfast.training import train, translate
from support.commands import run_cli
from support.files import read_csv
from support.tiny_runs import make_tiny_translator_settings

RECIPE_SETTINGS = {"citgan": {}, "stargan2": {}, "mid-stylegan": {"perceptual": 0}}


@pytest.fixture(scope="module")
def runs(attacks, tmp_path_factory):
    directory = tmp_path_factory.mktemp("translators")
    for recipe, settings in RECIPE_SETTINGS.items():
        train(recipe, attacks, directory / recipe, make_tiny_translator_settings(steps=1, **settings))
    return directory


def read_manifest_rows(directory):
    return read_csv(directory / "manifest.csv")


def test_translate_command_writes_private_set_that_names_sources(runs, attacks, tmp_path, capsys):
    options = ["-o", tmp_path, "--to", "Print", "--from", "bona-fide"]
    assert run_cli("translate", runs / "citgan", attacks, *options) == 0
    assert "as sensitive as the source" in capsys.readouterr().out
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    rows = read_manifest_rows(tmp_path)
    assert [row["source"] for row in rows] == [f"bona-fide/000{i // 2}/0{i % 2}.png" for i in range(6)]
    for row in rows:
        assert (row["identity"], row["domain"], row["simulated"]) == (row["source"][10:14], "print", "true")
        assert int(row["source_digest"], 16) == compute_content_digest(read_image(attacks / row["source"]))
        assert row["sensitivity"] == "as sensitive as its source"
    assert assign_domains(open_set(tmp_path)).identities == [row["identity"] for row in rows]


@pytest.mark.parametrize("recipe", RECIPE_SETTINGS)
def test_translate_styles_depend_on_seed_or_references(recipe, runs, attacks, tmp_path):
    prints = sorted(attacks.glob("print/*/*.png"))

    def translate_image(**options):
        translate(runs / recipe, attacks / "bona-fide/0000/00.png", tmp_path, "print", count=2, **options)
        return [(tmp_path / row["path"]).read_bytes() for row in read_manifest_rows(tmp_path)]

    sampled = translate_image()
    assert sampled == translate_image() != translate_image(seed=1)
    assert len(set(sampled)) == 2
    guided = translate_image(references=prints[0])
    assert guided == translate_image(references=prints[0], seed=1) != translate_image(references=prints[1])
    translate_image(references=attacks)
    assert {row["reference"][:6] for row in read_manifest_rows(tmp_path)} == {"print/"}


def test_translate_fill_balances_domains_from_bona_fide_images(runs, attacks, tmp_path):
    balanced = translate(runs / "citgan", attacks, tmp_path / "balanced", fill=True)
    assert balanced.counts == {"lens": 3, "print": 3}
    enlarged = translate(runs / "citgan", attacks, tmp_path / "enlarged", "lens", fill=True, count=15)
    assert enlarged.counts == {"lens": 12}
    use_counts = Counter(row["source"] for row in read_manifest_rows(enlarged.folder))
    assert set(use_counts.values()) == {2}
    assert all(name.startswith("bona-fide/") for name in use_counts)


def test_translate_unreadable_image_is_reported_and_identities_are_kept(runs, attacks, tmp_path, caplog):
    caplog.set_level("INFO", "irisfast")
    directory = shutil.copytree(attacks / "lens", tmp_path / "set")
    (directory / "0000").rename(directory / "alice")
    (directory / "0001/00.png").write_bytes(b"not an image")
    result = translate(runs / "mid-stylegan", directory, tmp_path / "output", "print")
    assert [name for name, _ in result.failures] == ["0001/00.png"]
    assert "0001/00.png" in caplog.text
    assert [row["identity"] for row in read_manifest_rows(result.folder)] == ["0002", "alice"]
    assert read_image(result.folder / "print/alice/000001.png").shape == (32, 43)


def test_translate_identity_with_parent_references_stays_in_output(runs, attacks, tmp_path):
    (tmp_path / "set.csv").write_text(f"path,identity\n{attacks}/lens/0000/00.png,../../up\n")
    translate(runs / "citgan", tmp_path / "set.csv", tmp_path / "output", "print")
    (row,) = read_manifest_rows(tmp_path / "output")
    assert (row["path"], row["identity"]) == ("print/up/000000.png", "../../up")


def test_translate_interrupted_leaves_no_images(runs, attacks, tmp_path, monkeypatch):
    encodings = iter([b"first"])
    monkeypatch.setattr(translate_module, "encode_png", lambda _: next(encodings))
    with pytest.raises(StopIteration):
        translate(runs / "citgan", attacks, tmp_path, "print")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".gitignore", ".irisfast"]


def test_translate_invalid_request_is_rejected_before_writing(runs, attacks, eyes, tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    defaults = {"images": attacks, "output": tmp_path / "output", "to": "print"}
    for expected_message, overrides in {
        "no domain 'mask': it has bona-fide, lens, print": {"to": "mask"},
        "name the domain": {"to": ()},
        "the set has no domain 'screen'": {"source": "screen"},
        "nothing to fill": {"fill": True, "count": 3},
        "needs the set's domains": {"fill": True, "images": eyes},
        "several domains": {"to": ["print", "lens"], "references": eyes},
        "outside the set": {"output": attacks / "more"},
        "is not empty": {"output": tmp_path},
    }.items():
        with pytest.raises(InputError, match=expected_message):
            translate(runs / "citgan", **defaults | overrides)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_translate_over_earlier_set_replaces_it_unless_it_is_the_input(runs, attacks, tmp_path):
    output = tmp_path / "output"
    translate(runs / "citgan", attacks, output, "print", count=5)
    translate(runs / "citgan", attacks, output, "lens", count=2)
    images = sorted(output.rglob("*.png"))
    assert [path.relative_to(output).parts[0] for path in images] == ["lens", "lens"]
    with pytest.raises(InputError, match="are inside"):
        translate(runs / "citgan", list(map(str, images)), output, "print")
    assert sorted(output.rglob("*.png")) == images
