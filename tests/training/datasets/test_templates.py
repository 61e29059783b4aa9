import shutil

import numpy as np
import pytest

pytest.importorskip("accelerate")

import irisfast
from irisfast.errors import InputError
from irisfast.simulation.sets import write_simulated_set
from irisfast.training.datasets import templates
from irisfast.training.datasets.sources import open_training_set
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import Settings


def prepare_dataset(source, directory, **values):
    run = RunDirectory(directory)
    settings = Settings.from_values({"size": 128, **values})
    TemplateDataset.prepare(open_training_set(source, run, TemplateDataset), run, settings)
    return TemplateDataset.load(run, settings)


@pytest.mark.parametrize(
    ("values", "shape", "restored_shape"),
    [
        ({"view": "crop"}, (128, 128), (128, 128)),
        ({"view": "eye"}, (128, 128), (128, 171)),
        ({"view": "polar"}, (32, 128), (32, 128)),
        ({"view": "polar", "size": 1024}, (128, 1024), (128, 1024)),
    ],
)
def test_prepare_in_each_view_keeps_the_identity_and_orientation(
    values, shape, restored_shape, eyes, tmp_path
):
    data = prepare_dataset(eyes, tmp_path, **values)
    restored = data.view_transform.restore_aspect_ratio(data.images)
    assert data.images.shape == (10, *shape) and restored.shape == (10, *restored_shape)
    probes = irisfast.encode(restored, polar=values["view"] == "polar")
    nearest = irisfast.search(probes, data.gallery, shifts=1)
    assert nearest.index[:, 0].tolist() == list(range(10)) and np.median(nearest.distance) < 0.2


def test_prepare_with_same_set_does_not_encode_again(eyes, tmp_path, monkeypatch):
    first = prepare_dataset(eyes, tmp_path).images.copy()
    monkeypatch.setattr(templates, "encode", None)
    assert (prepare_dataset(eyes, tmp_path).images == first).all()


def test_prepare_with_unreadable_image_logs_and_excludes_it(eyes, tmp_path, caplog):
    directory = shutil.copytree(eyes, tmp_path / "set")
    (directory / "0001/00.png").write_text("not an image")
    assert len(prepare_dataset(directory, tmp_path / "run").images) == 9
    assert "0001/00.png: unreadable" in caplog.text


def test_prepare_from_manifest_or_its_gallery_gives_same_images_and_labels(eyes, tmp_path):
    directory = shutil.copytree(eyes, tmp_path / "set")
    (directory / "list.csv").write_text(
        "path,identity,domain\n0003/00.png,a,lens\n0001/00.png,,\n0003/01.png,a,live\n"
    )
    irisfast.encode(directory / "list.csv").save(tmp_path / "set.iris")
    from_manifest = prepare_dataset(directory / "list.csv", tmp_path / "a")
    from_gallery = prepare_dataset(tmp_path / "set.iris", tmp_path / "b")
    assert (from_manifest.images == from_gallery.images).all()
    assert from_manifest.labels.tolist() == from_gallery.labels.tolist() == [[0, -1, 0], [0, -1, 1]]


def test_prepare_on_strips_without_polar_view_raises(tmp_path):
    write_simulated_set(tmp_path / "strips", 2, 2, polar=True)
    with pytest.raises(InputError, match="--polar"):
        prepare_dataset(tmp_path / "strips", tmp_path / "run")
    assert prepare_dataset(tmp_path / "strips", tmp_path / "run", view="polar").images.shape == (4, 32, 128)


def test_open_training_set_with_run_inside_set_raises(eyes):
    with pytest.raises(InputError, match="outside the set"):
        prepare_dataset(eyes, eyes / "run")
