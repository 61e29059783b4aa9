import json

import numpy as np
import pytest
from irisfast.errors import InputError
from irisfast.io.formats.contours import Contours, load_contours, resample_rays, write_contours
from irisfast.simulation import simulate_eye


def make_circle(x, y, radius, angles):
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=-1)


ANGLES = 2 * np.pi * np.arange(64) / 64
EXPECTED = np.stack([make_circle(101, 90, 30, ANGLES), make_circle(100, 92, 80, ANGLES)])


def test_write_contours_round_trip_is_exact(tmp_path):
    boundaries = simulate_eye(0, 0).boundaries
    write_contours(tmp_path / "a.json", Contours(boundaries))
    assert np.array_equal(load_contours(tmp_path / "a.json").boundaries, boundaries)


def test_load_contours_circles_give_evenly_spaced_points(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"pupil": [101, 90, 30], "iris": [100, 92, 80]}))
    for source in [tmp_path / "a.json", np.array([[101, 90, 30], [100, 92, 80]])]:
        np.testing.assert_allclose(load_contours(source).boundaries, EXPECTED, atol=1e-4)


def test_load_contours_any_start_or_direction_gives_standard_order():
    pupil = make_circle(101, 90, 30, 1 - ANGLES)
    limbus = make_circle(100, 92, 80, 2 + np.linspace(0, 6.28, 100))
    np.testing.assert_allclose(resample_rays(load_contours((pupil, limbus)).boundaries), EXPECTED, atol=0.15)


def test_load_contours_osiris_file_runs_anticlockwise(tmp_path):
    contours = [(101, 90, 30, ANGLES), (100, 92, 80, np.linspace(0, 6.2, 50))]
    lines = [np.column_stack([make_circle(x, y, r, -angles), angles]).ravel() for x, y, r, angles in contours]
    (tmp_path / "a_para.txt").write_text("64\n50\n" + "\n".join(" ".join(map(str, line)) for line in lines))
    np.testing.assert_allclose(
        resample_rays(load_contours(tmp_path / "a_para.txt").boundaries), EXPECTED, atol=0.2
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"pupil": [1, 1, 1]}', "'limbus' is missing"),
        ("a.json", '{"pupil": [9, 9, 8], "limbus": [9, 9, 3]}', "smaller than the limbus"),
        ("a.json", '{"pupil": [9, 9, NaN], "limbus": [9, 9, 1e30]}', "must be numbers"),
        ("a.json", '{"pupil": [9, 9], "limbus": [9, 9, 5]}', "a contour must be"),
        ("a.json", "[" * 100_000, "bad boundaries"),
        ("a.txt", "3\n3\n1 2 3", "OSIRIS"),
        ("a.txt", "", "OSIRIS"),
    ],
    ids=range(7),
)
def test_load_contours_invalid_file_names_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        load_contours(tmp_path / name)
