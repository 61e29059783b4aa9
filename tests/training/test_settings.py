import subprocess
import sys

import pytest

pytest.importorskip("accelerate")

from irisfast.cli import build_app
from irisfast.cli.train import RECIPE_NAMES
from irisfast.errors import InputError
from irisfast.nn.geometry import ImageGeometry
from irisfast.training.config import read_config
from irisfast.training.recipes import RECIPES
from irisfast.training.run_directory import RunDirectory
from support.tiny_runs import make_tiny_settings
from typer.testing import CliRunner


def parse_settings(recipe, **values):
    return RECIPES[recipe].settings_type.from_values(values)


def test_recipe_names_in_help_equal_names_of_recipe_classes():
    assert [recipe.name for recipe in RECIPES.values()] == RECIPE_NAMES


def test_from_values_without_values_gives_paper_defaults():
    iris_gan = parse_settings("dcgan")
    thesis = parse_settings("rasgan")
    assert (iris_gan.latent, iris_gan.batch, iris_gan.learning_rate) == (100, 80, 2e-4)
    assert (thesis.latent, thesis.view, thesis.geometry) == (128, "crop", ImageGeometry(256, 256))
    assert parse_settings("stylegan3", view="polar").geometry == ImageGeometry(64, 512, periodic=True)


def test_from_values_on_cpu_defaults_to_tiny_capacity():
    assert parse_settings("stylegan3", device="cpu").capacity == "tiny"
    assert parse_settings("stylegan3", device="cpu", capacity="paper").capacity == "paper"


def test_compute_gamma_over_steps_cycles_through_levels():
    cycle = parse_settings("stylegan3", batch=10, gamma_min=2, gamma_max=8, gamma_levels=3, gamma_images=20)
    assert [cycle.compute_gamma(step) for step in range(9)] == [2, 2, 5, 5, 8, 8, 2, 2, 5]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"steps": 1.5}, "steps must be an integer"),
        ({"steps": 0}, "steps must be 1 or more"),
        ({"batch": True}, "batch must be an integer"),
        ({"learning_rate": "nan"}, "learning_rate must be"),
        ({"size": 100}, "power of two"),
        ({"size": 1 << 20}, "size must be from"),
        ({"view": "strip"}, "one of crop, eye, polar"),
        ({"gamma_min": 3, "gamma_max": 2}, "gamma_min"),
        ({"t_min": 9, "t_max": 8}, "t_min"),
    ],
)
def test_from_values_with_invalid_value_names_the_setting(values, message):
    with pytest.raises(InputError, match=message):
        parse_settings("diffusion-stylegan3", **values)


def test_train_command_with_config_file_lets_flags_override_it(eyes, tmp_path):
    lines = [f"{name} = {value!r}" for name, value in make_tiny_settings(seed=1, latent=7).items()]
    (tmp_path / "my.toml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    options = ["--config", str(tmp_path / "my.toml"), "--seed", "2", "--set", "learning-rate=1e-3", "--polar"]
    result = CliRunner().invoke(
        build_app(), ["train", "dcgan", str(eyes), "-o", str(tmp_path / "run"), *options]
    )
    assert result.exit_code == 0 and "random-features" in result.stdout
    stored = read_config(RunDirectory(tmp_path / "run")).settings
    assert (stored.latent, stored.seed, stored.learning_rate, stored.view) == (7, 2, 1e-3, "polar")


def test_build_app_with_recipe_names_does_not_import_torch():
    script = "import sys, irisfast.cli; irisfast.cli.build_app(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
