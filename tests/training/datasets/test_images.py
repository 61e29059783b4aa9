import shutil

import numpy as np
import pytest

pytest.importorskip("accelerate")

from irisfast.errors import InputError
from irisfast.io.datasets.image_set import open_set
from irisfast.io.formats.images import write_png
from irisfast.training.datasets.images import ImageDataset
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings


def test_prepare_keeps_image_without_iris_and_logs_unreadable_one(eyes, tmp_path, caplog):
    shutil.copy(next(eyes.rglob("*.png")), tmp_path / "eye.png")
    write_png(tmp_path / "grey.png", np.full((60, 80), 90, np.uint8))
    (tmp_path / "broken.png").write_text("no image")
    manifest = tmp_path / "set.csv"
    manifest.write_text("path,identity,domain\ngrey.png,b,print\nbroken.png,b,screen\neye.png,,live\n")
    run = RunDirectory(tmp_path / "run")
    settings = Settings(size=32)

    ImageDataset.prepare(open_set(manifest), run, settings)
    data = ImageDataset.load(run, settings)
    assert (data.names, data.domains) == (["grey.png", "eye.png"], ("live", "print"))
    assert data.labels.tolist() == [[0, -1], [1, 0]]
    assert (data.images[0] == 90).all() and data.images[1, 14:18, 14:18].mean() < data.images[1].mean()
    assert data.failures[0].name == "broken.png" and "failed: broken.png" in caplog.text

    run.save_checkpoint({}, 1, 0.0)
    ImageDataset.prepare(open_set(manifest), run, settings)
    manifest.write_text(manifest.read_text().replace("print", "lens"))
    with pytest.raises(InputError, match="other images or labels"):
        ImageDataset.prepare(open_set(manifest), run, settings)
