import pytest

pytest.importorskip("torch")

from irisfast.errors import InputError
from irisfast.nn.geometry import ImageGeometry


@pytest.mark.parametrize("side", [16, 48, 0, -64])
def test_image_geometry_invalid_side_raises(side):
    with pytest.raises(InputError, match=f"width.*power of two of at least 32, not {side}"):
        ImageGeometry(32, side)
    with pytest.raises(InputError, match=f"height.*power of two of at least 32, not {side}"):
        ImageGeometry(side, 32)
