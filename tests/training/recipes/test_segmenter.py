"""`train segmenter`, against the simulator's ground truth, and its model in every command."""

import pickle
import shutil

import cv2
import irisfast
import numpy as np
import pytest
import torch
from irisfast import InputError
from irisfast.encoding.quality import fit_circles
from irisfast.encoding.segmentation import segment_image
from irisfast.nn.segmenter import LearnedSegmenter
from irisfast.runtime import resume
from irisfast.runtime.options import ExecutionOptions
from irisfast.simulation import Camera, simulate_eye, simulate_strip
from irisfast.simulation.sets import write_simulated_set
from irisfast.training import train
from irisfast.training.config import read_config
from irisfast.training.datasets.segmentation import SegmentationDataset
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators.sample_checker import SampleChecker
from irisfast.training.run_directory import RunDirectory
from support.commands import run_cli
from support.tiny_runs import are_tensors_equal, load_newest_checkpoint, make_tiny_settings, read_metrics

pytestmark = pytest.mark.xdist_group("segmenter")

SMALL = {"size": 64, "channels": 8, "batch": 8, "device": "cpu", "threads": 1, "learning_rate": 0.01}
MINIMAL = {**SMALL, "size": 32, "channels": 2, "batch": 2, "steps": 2}
TEST_EYES = [simulate_eye(identity, 0, seed=9) for identity in range(8)]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("segmenter")
    write_simulated_set(directory / "eyes", 20, 2, truth_directory=directory / "truth")
    write_simulated_set(directory / "strips", 4, 2, seed=1, polar=True)
    return directory


@pytest.fixture(scope="module")
def eye_segmenter(workspace):
    train(
        "segmenter",
        workspace / "eyes",
        workspace / "a",
        SMALL,
        steps=500,
        masks=workspace / "truth",
        boundaries=workspace / "truth",
    )
    return LearnedSegmenter(workspace / "a")


@pytest.fixture(scope="module")
def strip_segmenter(workspace):
    settings = {**SMALL, "view": "polar", "size": 128, "channels": 4, "steps": 150}
    train("segmenter", workspace / "eyes", workspace / "b", settings, masks=workspace / "truth")
    return LearnedSegmenter(workspace / "b")


def load_dataset(run):
    return SegmentationDataset.load(RunDirectory(run), read_config(RunDirectory(run)).settings)


def test_segmenter_after_training_finds_true_boundaries_and_masks(workspace, eye_segmenter):
    for eye in TEST_EYES:
        segmentation = eye_segmenter(eye.image)
        assert segmentation.failure is None and segmentation.confidence > 0
        errors = (
            np.linalg.norm(segmentation.boundaries - eye.boundaries, axis=2)
            / fit_circles(eye.boundaries)[1, 2]
        )
        assert errors.mean(axis=1).max() < 0.12  # three of this small model's pixels
        assert (segmentation.mask & eye.mask).sum() > 0.87 * (segmentation.mask | eye.mask).sum()
    assert (
        float(read_metrics(workspace / "a")[-1]["mask_iou"])
        > 0.87
        > float(read_metrics(workspace / "a")[0]["mask_iou"])
    )


def test_segmenter_on_image_without_eye_fails(eye_segmenter):
    noise = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
    smooth_noise = [cv2.equalizeHist(cv2.GaussianBlur(noise, (0, 0), sigma)) for sigma in (2, 5, 10)]
    closed = simulate_eye(0, 0, camera=Camera(droop=(1.9, 1.9))).image
    for image in (noise, *smooth_noise, closed, np.zeros_like(noise), noise[:5, :5], simulate_strip(0, 0)[0]):
        segmentation = eye_segmenter(image)
        assert segmentation.failure and segmentation.mask.shape == image.shape and not segmentation.mask.any()


def test_segmenter_after_polar_training_masks_strips(strip_segmenter):
    strips = irisfast.unwrap(*zip(*((eye.image, eye.boundaries, eye.mask) for eye in TEST_EYES), strict=True))
    masks = np.array(
        [segmentation.mask for segmentation in irisfast.segment(strips.images, segmenter=strip_segmenter)]
    )
    assert masks[strips.masks].mean() > 0.95 and masks[~strips.masks].mean() < 0.4
    encoded = irisfast.encode(strips.images, polar=True, segmenter=strip_segmenter)
    assert np.array_equal(encoded.to_arrays(), irisfast.encode_strips(strips.images, masks).to_arrays())


def test_train_with_user_masks_uses_images_that_fail_segmentation(tmp_path, caplog):
    caplog.set_level("INFO", "irisfast")
    images = [cv2.GaussianBlur(TEST_EYES[index].image, (0, 0), 7) for index in (0, 1, 2, 2, 2)]
    assert all(segment_image(image).failure for image in images)
    no_ring = TEST_EYES[2].mask & (np.arange(240)[:, None] > 175)
    masks = [TEST_EYES[0].mask, TEST_EYES[1].mask, no_ring, np.zeros_like(no_ring), None]
    train("segmenter", images, tmp_path, MINIMAL, masks=masks)
    assert "4 with masks of their own; 1 failed" in caplog.text and "failed: 4: " in caplog.text
    limbus_radii = load_dataset(tmp_path).discs[1::2, 1, 2:].mean(axis=1)
    assert limbus_radii[:2] == pytest.approx(32 / 2.6, rel=0.05)
    assert np.isnan(limbus_radii[2]) and limbus_radii[3] < 0
    with pytest.raises(InputError, match="other images or labels"):
        train("segmenter", images, tmp_path, masks=[TEST_EYES[1].mask, *masks[1:]], steps=3)


def test_train_without_masks_labels_the_set_and_adds_simulated_eyes(workspace, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "irisfast")
    monkeypatch.setattr("irisfast.training.datasets.segmentation.DEFAULT_SIMULATED_COUNT", 3)
    train("segmenter", workspace / "strips", tmp_path / "uninterrupted", MINIMAL, view="polar", steps=4)
    assert "8 labelled by the built-in segmenter, 3 simulated" in caplog.text
    train("segmenter", workspace / "strips", tmp_path / "resumed", MINIMAL, view="polar")
    train("segmenter", workspace / "strips", tmp_path / "resumed", steps=4, threads=1, device="cpu")
    assert are_tensors_equal(
        load_newest_checkpoint(tmp_path / "uninterrupted"), load_newest_checkpoint(tmp_path / "resumed")
    )
    with pytest.raises(InputError, match="use --polar"):
        train("segmenter", workspace / "strips", tmp_path / "eyes", MINIMAL)


def test_segmenter_when_pickled_or_threaded_gives_same_templates(workspace, eye_segmenter):
    images = [eye.image for eye in TEST_EYES]
    state = torch.get_rng_state()
    threads = torch.get_num_threads()
    copy = pickle.loads(pickle.dumps(eye_segmenter))
    first = irisfast.encode(images, segmenter=eye_segmenter, threads=1)
    assert np.array_equal(irisfast.encode(images, segmenter=copy, threads=3).to_arrays(), first.to_arrays())
    assert (np.diag(irisfast.distances(first, irisfast.encode(images))) < 0.35).all()
    assert torch.get_rng_state().equal(state) and torch.get_num_threads() == threads


def test_encode_with_checkpoints_and_cluster_distinguishes_segmenters(
    workspace, eye_segmenter, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    train("segmenter", workspace / "eyes", tmp_path / "untrained", MINIMAL, simulated=0)
    images = [eye.image for eye in TEST_EYES[:2]]
    untrained = LearnedSegmenter(tmp_path / "untrained")
    monkeypatch.setattr(resume.Checkpoint, "is_due", True)
    options = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client, resume.keep_progress(tmp_path / "g.iris"):
        galleries = [
            irisfast.encode(images, segmenter=each, client=client) for each in (eye_segmenter, untrained)
        ]
    assert list(map(len, galleries)) == [2, 0]


@pytest.fixture
def run_command(workspace, eye_segmenter, strip_segmenter, monkeypatch, capsys):
    """A function that runs a command line, and returns its output and the calls of each segmenter."""
    monkeypatch.chdir(workspace)
    calls = []
    call = LearnedSegmenter.__call__
    monkeypatch.setattr(
        LearnedSegmenter, "__call__", lambda self, image: calls.append(self.polar) or call(self, image)
    )
    (workspace / "few.csv").write_text(
        "path,identity\n" + "".join(f"eyes/000{n // 2}/0{n % 2}.png,{n // 2}\n" for n in range(4))
    )

    def run_command(line, expected_status=0):
        calls.clear()
        exit_status = run_cli(*line.split())
        output = "".join(capsys.readouterr())
        assert exit_status == expected_status, output
        return output, (calls.count(False), calls.count(True))

    return run_command


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ("encode few.csv -o e.iris --segmenter a", (4, 0)),
        ("encode strips -o s.iris --polar --segmenter b/model.safetensors", (0, 8)),
        ("inspect few.csv -o look --segmenter a", (4, 0)),
        ("compare eyes/0000/00.png eyes/0000/01.png --segmenter a", (2, 0)),
        ("quality few.csv -o q.csv --segmenter a", (4, 0)),
        ("search few.csv eyes/0005 -o s.csv --segmenter a", (6, 0)),
        ("dedupe few.csv -o d.csv --segmenter a", (4, 0)),
        ("evaluate few.csv -o report --segmenter a", (4, 0)),
    ],
)
def test_command_with_segmenter_option_calls_it_for_each_image(run_command, line, calls):
    assert run_command(line)[1] == calls


def test_audit_with_two_segmenters_uses_each_for_its_image_type(run_command):
    _, (eyes, strips) = run_command("audit strips --real few.csv -o audit --segmenter a --segmenter b", 4)
    assert eyes >= 8 and strips >= 8  # The real eyes are also degraded and segmented again.
    assert "no set has images" in run_command("audit few.csv -o audit2 --segmenter b", 2)[0]


def test_command_with_inapplicable_segmenter_reports_it(run_command, eye_segmenter):
    assert "is for eyes" in run_command("encode strips -o x.iris --polar --segmenter a", 2)[0]
    assert "is for polar strips" in run_command("encode few.csv -o x.iris --segmenter b", 2)[0]
    assert "not a run" in run_command("encode few.csv -o x.iris --segmenter eyes", 2)[0]
    assert "no use for" in run_command("train segmenter few.csv -o c --segmenter a", 2)[0]
    run_command("encode few.csv -o plain.iris")
    assert "not made with" in run_command("quality plain.iris -o x.csv --segmenter a", 2)[0]
    assert eye_segmenter.name in run_command("search few.csv plain.iris -o x.csv --segmenter a")[0]


def test_train_with_segmenter_stores_a_copy_for_leak_checks(workspace, eye_segmenter, eyes, tmp_path):
    shutil.copy(workspace / "a/best.safetensors", tmp_path / "given")
    train(
        "dcgan", eyes, tmp_path / "run", make_tiny_settings(size=128, steps=1), segmenter=tmp_path / "given"
    )
    (tmp_path / "given").unlink()
    train("dcgan", eyes, tmp_path / "run", steps=2, device="cpu")
    directory = RunDirectory(tmp_path / "run")
    data = TemplateDataset.load(directory, read_config(directory).settings)
    findings = SampleChecker(data, 1, ExecutionOptions("cpu", 1)).examine_images(data.images[:2]).findings
    assert (
        data.gallery.notes["segmenter"] == findings.dataset.gallery.notes["segmenter"] == eye_segmenter.name
    )
    assert findings.is_flagged.all()
