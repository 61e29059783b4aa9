import json

import numpy as np
import pytest

pytest.importorskip("accelerate")

import irisfast
import torch
from irisfast.errors import InputError
from irisfast.nn.extractors import load_extractor
from irisfast.nn.geometry import ImageGeometry
from irisfast.nn.matcher import DeepMatcher, MatcherNetwork
from irisfast.simulation import simulate_eye, simulate_strip
from irisfast.simulation.sets import write_simulated_set
from irisfast.training import train
from irisfast.training.config import read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.run_directory import RunDirectory
from support.commands import run_cli
from support.tiny_runs import read_metrics

SETTINGS = {"view": "polar", "size": 128, "batch": 16, "steps": 200, "device": "cpu", "threads": 1}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("matcher")
    write_simulated_set(directory / "real", identities=40, samples=3, polar=True)
    train("matcher", directory / "real", directory / "run", SETTINGS)
    return directory


def test_matcher_after_training_separates_validation_identities(directory):
    first, *_, last = read_metrics(directory / "run")
    assert last["judged_identities"] == "8" and float(last["d_prime"]) > float(first["d_prime"]) + 0.5


def test_sample_rows_gives_mated_pairs_without_validation_identities(directory):
    run = RunDirectory(directory / "run")
    config = read_config(run)
    recipe = config.build_recipe(TemplateDataset.load(run, config.settings))
    rows = np.concatenate([recipe.sample_rows(step) for step in range(10)])
    labels = recipe.data.labels[0]
    assert (labels[rows[::2]] == labels[rows[1::2]]).all() and (rows[::2] != rows[1::2]).all()
    assert len(set(labels[rows])) == 32 and not set(labels[rows]) & set(labels[recipe.validation_rows])


def test_matcher_extractor_matches_eyes_with_their_strips(directory):
    extractor = load_extractor(f"matcher:{directory / 'run'}", device="cpu")
    eyes = extractor([simulate_eye(identity, 0).image for identity in range(100, 104)])
    strips = extractor([simulate_strip(identity, 0)[0] for identity in range(100, 104)])
    assert (eyes @ strips.T).argmax(axis=1).tolist() == [0, 1, 2, 3] and str(directory) not in extractor.name
    with pytest.raises(InputError, match="not a run of"):
        DeepMatcher(directory / "real")


@pytest.mark.parametrize(("first", "passed"), [(0, False), (100, True)])
def test_audit_with_second_matcher_fails_only_for_copies(first, passed, directory):
    synthetic = [simulate_strip(identity, 7)[0] for identity in range(first, first + 30)]
    audit = irisfast.audit(synthetic, directory / "real", matcher=DeepMatcher(directory / "run", "cpu"))
    opinion = audit.leak_test.second_opinion
    assert opinion.copying.passed == passed and opinion.sensitivity > 0.5
    assert any("second matcher" in reason for reason in audit.reasons) != passed


def test_audit_with_second_matcher_and_no_template_is_inconclusive(directory, tmp_path):
    matcher = DeepMatcher(directory / "run", "cpu")
    blank = np.zeros((2, 64, 512), np.uint8)
    sets = [simulate_strip(100, 0)[0]], blank
    audits = [irisfast.audit(images, directory / "real", matcher=matcher) for images in sets]
    irisfast.write_audit(audits, tmp_path)
    assert (audits[1].verdict, audits[1].leak_test.second_opinion.copying) == ("inconclusive", None)


def test_audit_report_with_second_matcher_has_no_file_names(directory, tmp_path):
    real = directory / "real"
    run = str(directory / "run")
    run_cli("audit", real, "--real", real, "--matcher", run, "-o", tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["second_opinion"]["copying"]["passed"] is False
    page = (tmp_path / "report.html").read_text()
    assert "Second opinion" in page and "0001/00.png" not in page and run not in page
    assert "0001/00.png,0001/00.png" in (tmp_path / "private/second-opinion.csv").read_text()


@pytest.mark.parametrize("backbone", ["resnet101", "efficientnet_b0"])
def test_matcher_network_with_paper_backbone_gives_embeddings(backbone):
    with torch.device("meta"):
        network = MatcherNetwork(ImageGeometry(256, 256), backbone, 1024)
        assert network(torch.empty(2, 1, 256, 256)).shape == (2, 1024)


def test_attribute_recipe_after_training_predicts_offsets(eyes, tmp_path):
    settings = {"size": 32, "steps": 250, "channels": 8, "learning_rate": 2e-3, "device": "cpu", "threads": 1}
    assert train("attributes", eyes, tmp_path, settings).evaluation.offset > 0.7
