import numpy as np
import pytest
from irisfast import encode
from irisfast.io.formats.images import write_png
from irisfast.simulation import simulate_eye

EYE = simulate_eye(0, 0)
CENTRES = EYE.boundaries.mean(axis=1)
CIRCLES = np.column_stack([CENTRES, np.linalg.norm(EYE.boundaries - CENTRES[:, None], axis=2).mean(axis=1)])


@pytest.mark.parametrize(
    ("circles", "cause"),
    [
        (CIRCLES * [1, 1, 2], "look like diameters"),
        (CIRCLES[:, [1, 0, 2]], "look swapped"),
        (CIRCLES / [320, 240, 320], "pupil radius is 0."),
        (CIRCLES / 2, "resized"),
    ],
)
def test_encode_misfitting_circles_fail_with_cause(circles, cause):
    gallery = encode([EYE.image], boundaries=[circles.tolist()])
    assert len(gallery) == 0
    assert cause in gallery.failures[0].reason


def test_encode_rough_circles_have_full_confidence():
    rough = CIRCLES * [1, 1, 1.08] + [[4, -3, 0], [-5, 4, 0]]
    assert encode([EYE.image], boundaries=[rough.tolist()]).attributes["confidence"].tolist() == [1]


def test_encode_diameter_columns_with_decimal_commas_give_same_template(tmp_path):
    write_png(tmp_path / "a.png", EYE.image)
    cells = ";".join(map(repr, (CIRCLES * [1, 1, 2]).ravel().tolist())).replace(".", ",")
    header = "path;Pupil X;Pupil Y;Pupil Diameter;iris_x;iris_y;iris_diameter"
    (tmp_path / "m.csv").write_text(f"{header}\na.png;{cells}\n")
    expected = encode([EYE.image], boundaries=[CIRCLES.tolist()])
    assert np.array_equal(encode(tmp_path / "m.csv").to_arrays(), expected.to_arrays())
