import itertools
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("accelerate")

import irisfast
from irisfast.errors import InputError, RunError
from irisfast.inference import acceptance
from irisfast.inference import generate as generate_module
from irisfast.inference.acceptance import DropReason
from irisfast.inference.candidates import NO_POSE, Candidates, CandidateSampler
from irisfast.inference.generate import generate
from irisfast.inference.staging import StagedSet
from irisfast.io.formats.images import read_image
from irisfast.runtime import resume
from irisfast.runtime.options import ExecutionOptions
from irisfast.simulation import simulate_eye, simulate_strip
from irisfast.simulation.sets import write_simulated_set
from irisfast.training.config import read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators import generator
from irisfast.training.evaluators.sample_checker import SampleChecker
from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train
from support.commands import run_cli
from support.files import DATA_DIRECTORY, read_csv, read_tree
from support.tiny_runs import make_tiny_settings, read_metrics

BLANK = np.full((32, 256), 128, np.uint8)


def create_strip(identity, sample=0):
    """Return a strip of the model's size. Identities below 20 are in the training set."""
    image = simulate_strip(identity, sample)[0]
    return image.reshape(32, len(image) // 32, 256, -1).mean(axis=(1, 3)).round().astype(np.uint8)


@pytest.fixture(scope="module")
def polar_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("polar")
    write_simulated_set(directory / "real", identities=20, samples=2, polar=True)
    train(
        "rasgan",
        directory / "real",
        directory / "run",
        make_tiny_settings("rasgan", view="polar", size=256, steps=30),
    )
    return directory / "run"


def load_training_data(run):
    return TemplateDataset.load(RunDirectory(run), read_config(RunDirectory(run)).settings)


def stub_batches(monkeypatch, batches):
    """Make the sampler yield `batches` in a cycle."""
    monkeypatch.setattr(
        CandidateSampler,
        "iterate_batches",
        lambda _, first_index: itertools.islice(itertools.cycle(batches), first_index, None),
    )


def stub_strips(monkeypatch, strips, batch_size=1, sample_count=1):
    """Make the sampler yield `strips` in a cycle."""
    batches = np.stack(strips).reshape(-1, batch_size, sample_count, 32, 256)
    pose_indices = np.full((batch_size, sample_count), NO_POSE)
    stub_batches(monkeypatch, [Candidates(batch, pose_indices) for batch in batches])


def list_png_chunk_types(content):
    """Return the chunk types of a PNG file, and check that no bytes follow its last chunk."""
    chunk_types = []
    offset = 8
    while offset < len(content):
        chunk_types.append(content[offset + 4 : offset + 8])
        offset += 12 + int.from_bytes(content[offset : offset + 4])
    assert offset == len(content)
    return chunk_types


@pytest.mark.parametrize("batch_size", [1, 10])
def test_generate_mixed_candidates_writes_only_unique_impostors(batch_size, polar_run, tmp_path, monkeypatch):
    expected = [create_strip(100), create_strip(101), create_strip(102)]
    strips = [
        create_strip(0),
        expected[0],
        create_strip(3, sample=7),
        BLANK,
        create_strip(100, sample=1),
        np.roll(create_strip(5)[:, ::-1], 90, axis=1),
        expected[1],
        expected[0],
        expected[2],
        BLANK,
    ]
    stub_strips(monkeypatch, strips, batch_size)
    result = generate(polar_run, tmp_path, 3)
    assert result.dropped == {DropReason.NEAR_REAL: 3, DropReason.NO_IRIS: 1, DropReason.DUPLICATE: 2}
    assert {type(reason) for reason in result.dropped} == {str}
    assert result.drawn == 9
    rows = read_csv(tmp_path / "manifest.csv")
    assert rows[0]["filtered"]
    assert [row["path"] for row in rows] == [f"00000{index}/00.png" for index in range(3)]
    np.testing.assert_array_equal([read_image(tmp_path / row["path"]) for row in rows], expected)
    assert len(set(irisfast.encode(tmp_path, polar=True).identities)) == 3


def test_generate_filtered_set_holds_only_examined_pixels_and_own_columns(polar_run, tmp_path, monkeypatch):
    examined = []
    examine_images = SampleChecker.examine_images

    def record_images(self, images, *arguments):
        examined.extend(image.tobytes() for image in images)
        return examine_images(self, images, *arguments)

    monkeypatch.setattr(SampleChecker, "examine_images", record_images)
    generate(polar_run, tmp_path, 2)
    rows = read_csv(tmp_path / "manifest.csv")
    assert [list(row) for row in rows] == [["path", "identity", "filtered"]] * 2
    files = read_tree(tmp_path)
    assert set(map(str, files)) == {".irisfast", "manifest.csv", "000000/00.png", "000001/00.png"}
    for row in rows:
        assert read_image(tmp_path / row["path"]).tobytes() in examined
        assert set(list_png_chunk_types(files[Path(row["path"])])) == {b"IHDR", b"IDAT", b"IEND"}


def test_generate_training_strip_with_reversed_rows_is_dropped(polar_run, tmp_path, monkeypatch):
    stub_strips(monkeypatch, [create_strip(2)[::-1], create_strip(7, sample=5)[::-1], create_strip(100)])
    assert generate(polar_run, tmp_path, 1).dropped == {DropReason.NEAR_REAL: 2}


def test_generate_training_eye_rotated_by_90_degrees_is_dropped(polar_run, tmp_path, monkeypatch):
    # The strips are impostors, so only the check of the rendered eye can find the leak.
    eyes = [np.rot90(simulate_eye(identity, 0).image) for identity in (2, 101)]
    strip = create_strip(101)[None, None]
    stub_batches(monkeypatch, [Candidates(strip, np.array([[NO_POSE]]), eye[None, None]) for eye in eyes])
    assert generate(polar_run, tmp_path, 1, render="close-up").dropped == {DropReason.NEAR_REAL: 1}
    np.testing.assert_array_equal(read_image(tmp_path / "000000/00.png"), eyes[1])


@pytest.mark.parametrize("margin", [-1e-4, 1e-4])
@pytest.mark.parametrize("probe_offset", [-0.002, 0, 0.002])
def test_generate_reported_release_threshold_is_the_one_applied(
    margin, probe_offset, polar_run, tmp_path, monkeypatch
):
    """The threshold is `margin` from a strip's distance, and its batch's own is `probe_offset` from that."""
    data = load_training_data(polar_run)
    checker = SampleChecker(data, 1, ExecutionOptions("cpu", 1))
    strips = np.stack([create_strip(100), create_strip(101)])
    distances = checker.examine_images(strips).findings.matches["distance"]
    threshold = float(distances.min()) + margin
    assert threshold < distances.max()
    stored_threshold = data.limits.release_threshold + threshold - checker.compute_release_threshold(False)
    data = replace(data, limits=replace(data.limits, release_threshold=stored_threshold))
    monkeypatch.setattr(TemplateDataset, "load", lambda *_: data)
    examine_batch = irisfast.LeakDetector.examine_batch

    def examine_with_offset(self, batch, set_size, thresholds):
        """Shift the threshold as a batch with more or fewer variant probes does."""
        shifted = replace(thresholds, release_threshold=thresholds.release_threshold + probe_offset)
        return examine_batch(self, batch, set_size, shifted)

    monkeypatch.setattr(irisfast.LeakDetector, "examine_batch", examine_with_offset)
    stub_strips(monkeypatch, [*strips[distances.argsort()], create_strip(102), create_strip(103)])
    result = generate(polar_run, tmp_path, 1)
    assert result.release_threshold == pytest.approx(threshold)
    assert read_csv(tmp_path / "manifest.csv")[0]["filtered"].endswith(f"{threshold:.4f}")
    assert result.dropped == ({DropReason.NEAR_REAL: 1} if margin > 0 else {})


def test_generate_training_set_too_small_to_calibrate_is_rejected_before_writing(tmp_path):
    write_simulated_set(tmp_path / "real", identities=4, samples=2, polar=True)
    train("dcgan", tmp_path / "real", tmp_path / "run", make_tiny_settings(view="polar", size=256, steps=1))
    with pytest.raises(InputError, match=r"fewer than 15 .*more eyes.*unfiltered"):
        generate(tmp_path / "run", tmp_path / "output", 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["real", "run"]
    assert not generate(tmp_path / "run", tmp_path / "output", 1, filtered=False).calibrated


def test_generate_copy_with_wrong_real_template_is_dropped(polar_run, tmp_path, monkeypatch):
    data = load_training_data(polar_run)
    wrong_templates = data.gallery.take([2, 3, *range(2, len(data.gallery))])
    monkeypatch.setattr(TemplateDataset, "load", lambda *_: replace(data, gallery=wrong_templates))
    stub_strips(monkeypatch, [data.images[0], create_strip(100)])
    assert generate(polar_run, tmp_path, 1).dropped == {DropReason.NEAR_REAL: 1}


@pytest.mark.parametrize(
    ("strip", "remedy"),
    [
        (BLANK, "not produce irises"),
        (create_strip(1), "copies its training set"),
        (create_strip(100), "diversity"),
    ],
)
def test_generate_low_acceptance_rate_raises_with_remedy(strip, remedy, polar_run, tmp_path, monkeypatch):
    monkeypatch.setattr(acceptance, "WINDOW_SIZE", 20)
    stub_strips(monkeypatch, [strip])
    with pytest.raises(RunError, match=f"Sampled 20 .*{remedy}"):
        generate(polar_run, tmp_path, 5)
    assert not list(tmp_path.rglob("*.png"))
    assert not (tmp_path / "manifest.csv").exists()


def test_generate_seed_determines_set_and_is_not_recorded(polar_run, tmp_path, capsys):
    seeds = {"first": 987654, "repeated": 987654, "other": 1}
    for name, seed in seeds.items():
        assert run_cli("generate", polar_run, "-o", tmp_path / name, "--identities", 2, "--seed", seed) == 0
        assert "Sampled" in capsys.readouterr().out
    first, repeated, other = (read_tree(tmp_path / name) for name in seeds)
    assert first == repeated != other
    assert all(first[path] == other[path] for path in first if path.suffix != ".png")


def test_generate_unfiltered_set_is_described_as_unchecked_and_private(polar_run, tmp_path, monkeypatch):
    stub_strips(monkeypatch, [create_strip(0)])
    assert "not checked" in generate(polar_run, tmp_path, 2, filtered=False).describe()
    assert (tmp_path / ".gitignore").exists()
    assert "threshold" not in (tmp_path / "manifest.csv").read_text()


def test_train_leaking_generator_logs_leak_counts(polar_run, tmp_path, monkeypatch):
    run = shutil.copytree(polar_run, tmp_path / "run")
    strips = np.stack([create_strip(0), create_strip(4, sample=9), BLANK, create_strip(100)])
    monkeypatch.setattr(generator, "sample_batches", lambda *_: itertools.repeat(strips))
    train("rasgan", None, run, steps=31, leak_images=4)
    assert [read_metrics(run)[-1][column] for column in ("checked", "leaks", "near_real")] == ["3", "2", "2"]


def test_generate_model_too_small_to_check_names_sufficient_size(eyes, tmp_path, capsys):
    settings = [
        f"--set={name}={value}" for name, value in make_tiny_settings(view="crop", leak_images=4).items()
    ]
    assert run_cli("train", "dcgan", eyes, "-o", tmp_path / "small", *settings) == 0
    assert "--size 64" in capsys.readouterr().err
    assert read_metrics(tmp_path / "small")[-1]["leaks"] == ""
    with pytest.raises(InputError, match=r"32×32.*--size 64"):
        generate(tmp_path / "small", tmp_path / "output", 1)
    training = train(
        "dcgan", eyes, tmp_path / "sufficient", make_tiny_settings(view="crop", size=64, leak_images=4)
    )
    assert training.evaluation.leaks == 0


def test_generate_invalid_request_is_rejected_before_writing(polar_run, tmp_path):
    with pytest.raises(InputError, match="iwarpgan or it-diffgan"):
        generate(polar_run, tmp_path, 2, samples=2)
    with pytest.raises(InputError, match="identities must be"):
        generate(polar_run, tmp_path, 0)
    with pytest.raises(InputError, match="not a training run"):
        generate(tmp_path, tmp_path, 1)
    (tmp_path / "manifest.csv").write_text("user data")
    with pytest.raises(InputError, match="not written by"):
        generate(polar_run, tmp_path, 1)
    assert list(read_tree(tmp_path).values()) == [b"user data"]


def test_generate_identity_with_one_failing_sample_is_dropped(polar_run, tmp_path, monkeypatch):
    expected = [[create_strip(identity, sample) for sample in range(2)] for identity in (100, 105)]
    dropped = {
        DropReason.NEAR_REAL: [create_strip(101), create_strip(3, 7)],
        DropReason.NO_IRIS: [create_strip(102), BLANK],
        DropReason.INCONSISTENT: [create_strip(103), create_strip(104)],
        DropReason.NEAR_COPIES: [create_strip(106), np.roll(create_strip(106), 5, axis=1)],
        DropReason.DUPLICATE: [create_strip(100, 2)[:, ::-1], create_strip(100, 3)[:, ::-1]],
    }
    monkeypatch.setattr(generate_module, "_validate_request", lambda *_: None)
    for batch_size in (1, 7):
        stub_strips(monkeypatch, [expected[0], *dropped.values(), expected[1]], batch_size, sample_count=2)
        monkeypatch.setattr(generate_module, "MAX_ROUND_IMAGES", 2 * batch_size)
        assert generate(polar_run, tmp_path, 2, 2).dropped == dict.fromkeys(dropped, 1)
        actual = [read_image(path) for path in sorted(tmp_path.rglob("*.png"))]
        np.testing.assert_array_equal(actual, np.concatenate(expected))


@pytest.mark.parametrize("is_damaged", [False, True])
def test_generate_interrupted_resumes_to_identical_files(
    is_damaged, polar_run, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "irisfast")
    strips = [create_strip(100), BLANK, create_strip(101), create_strip(102)]
    stub_strips(monkeypatch, [*strips, create_strip(100, 1), create_strip(103)])
    monkeypatch.setattr(generate_module, "MAX_ROUND_IMAGES", 1)
    monkeypatch.setattr(resume, "MIN_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(resume, "MAX_SAVE_TIME_FRACTION", 1e9)
    monkeypatch.setattr(resume, "MIN_RETAINED_WORK_SECONDS", 0)
    expected = generate(polar_run, tmp_path / "expected", 4)
    save_checkpoint = StagedSet._save_checkpoint

    def interrupt_third_identity(self):
        if self.identity_count == 3:
            raise KeyboardInterrupt
        save_checkpoint(self)

    output = tmp_path / "resumed"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StagedSet, "_save_checkpoint", interrupt_third_identity)
        generate(polar_run, output, 4)
    assert not list(output.glob("0*"))
    assert not (output / "manifest.csv").exists()
    if is_damaged:
        next(output.glob(".*/set/000000/00.png")).write_bytes(b"")
    actual = generate(polar_run, output, 4)
    assert actual.dropped == expected.dropped == {DropReason.NO_IRIS: 1, DropReason.DUPLICATE: 1}
    assert read_tree(output) == read_tree(tmp_path / "expected")
    assert ("Resuming at 2 identities" in caplog.text) != is_damaged


def test_generate_unfiltered_into_directory_with_user_files_is_rejected(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"makes its \w+ private"):
        generate(DATA_DIRECTORY / "version-1-run", tmp_path, 1, filtered=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_generate_interrupted_while_publishing_resumes_and_removes_earlier_set(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "irisfast")
    run = DATA_DIRECTORY / "version-1-run"
    generate(run, tmp_path / "expected", 3, seed=1, filtered=False)
    generate(run, tmp_path / "output", 5, filtered=False)
    monkeypatch.setattr(resume, "MIN_RETAINED_WORK_SECONDS", 0)
    replace_file = Path.replace

    def interrupt_after_first_image(source, target):
        replace_file(source, target)
        if target.suffix == ".png":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt_after_first_image)
        generate(run, tmp_path / "output", 3, seed=1, filtered=False)
    generate(run, tmp_path / "output", 3, seed=1, filtered=False)
    assert "Resuming at 3 identities" in caplog.text
    assert read_tree(tmp_path / "output") == read_tree(tmp_path / "expected")
