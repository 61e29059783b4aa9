from collections import Counter

import irisfast
import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.io.datasets.domains import assign_domains, is_simulated
from irisfast.io.datasets.image_set import open_set
from irisfast.simulation import ATTACKS, simulate_attack, simulate_eye
from irisfast.simulation.sets import write_simulated_set
from support.commands import run_cli


@pytest.mark.parametrize("attack", ATTACKS)
def test_simulate_attack_mean_brightness_overlaps_bona_fide(attack):
    bona_fide = np.array([simulate_eye(identity, 0).image.mean() for identity in range(16)])
    attacks = np.array([simulate_attack(attack, identity, 0).image.mean() for identity in range(16)])
    assert 0.25 < (attacks[:, None] > bona_fide).mean() < 0.75


@pytest.mark.parametrize("attack", ATTACKS)
def test_simulate_attack_tinted_or_padded_camera_is_applied_deterministically(attack):
    first, repeated, other_sample = (
        simulate_attack(attack, 1, sample, camera="tinted") for sample in (0, 0, 1)
    )
    assert (first.photo == repeated.photo).all()
    assert (first.photo != other_sample.photo).any()
    assert first.photo.shape == (300, 400, 3)
    assert (simulate_attack(attack, 1, 0, camera="padded").image[:40] == 110).all()


def test_simulate_attack_screen_matches_its_identity():
    bona_fide = irisfast.encode(np.stack([simulate_eye(identity, 0).image for identity in range(4)]))
    replayed = irisfast.encode(
        np.stack([simulate_attack("screen", identity, 0).image for identity in range(4)])
    )
    assert irisfast.search(replayed, bona_fide).index[:, 0].tolist() == [0, 1, 2, 3]


def test_simulate_command_with_attacks_directory_and_manifest_labels_agree(tmp_path):
    options = ["--identities", "2", "--samples", "2", "--attacks", "print, lens=1"]
    assert run_cli("simulate", "-o", tmp_path, *options) == 0
    from_directory, from_manifest = (
        assign_domains(open_set(path)) for path in (tmp_path, tmp_path / "manifest.csv")
    )
    assert Counter(from_directory.columns["domain"]) == {"bona-fide": 4, "print": 4, "lens": 2}
    assert dict(zip(from_directory.names, from_directory.identities, strict=True)) == dict(
        zip(from_manifest.names, from_manifest.identities, strict=True)
    )
    assert set(from_directory.identities) == {"0000", "0001"}
    assert is_simulated(from_directory)
    assert not is_simulated(open_set([tmp_path / from_directory.names[0]]))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"attacks": {"mask": 1}}, "unknown attack"),
        ({"attacks": {"lens": 0}}, "at least one in each domain"),
        ({"attacks": {"lens": 1}, "polar": True}, "only to eye images"),
        ({"camera": "vga", "polar": True}, "only to eye images"),
    ],
)
def test_write_simulated_set_invalid_options_raise_before_writing(tmp_path, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_simulated_set(tmp_path / "set", 1, 1, **options)
    assert not (tmp_path / "set").exists()
