import pytest
import typer
from irisfast import InputError
from irisfast.cli import build_app
from irisfast.cli.train import gather_settings
from typer.testing import CliRunner


def list_single_valued_options(command, words=()):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_single_valued_options(subcommand, (*words, name))
    for parameter in command.params:
        if parameter.param_type_name == "option" and not (parameter.multiple or parameter.is_flag):
            yield command, parameter


def test_every_single_valued_option_given_twice_is_a_usage_error_that_names_it():
    options = list(list_single_valued_options(typer.main.get_command(build_app())))
    assert {"encode", "pad"} <= {command.name for command, _ in options}
    for command, option in options:
        with pytest.raises(Exception, match=f"{option.opts[-1]}.* more than once: '1', '2'") as error:
            command.make_context(command.name, [option.opts[0], "1", option.opts[-1], "2"])
        assert error.value.exit_code == 2


def test_flag_with_its_negation_is_a_usage_error():
    result = CliRunner().invoke(build_app(), ["search", "a", "b", "-o", "c", "--mirror", "--no-mirror"])
    assert result.exit_code == 2
    assert "more than once" in result.output


def test_simulate_repeated_attacks_accumulate_and_equal_values_pass(tmp_path):
    words = "--identities 1 --samples 1 --samples=1 --attacks print --attacks lens=2"
    command = ["simulate", "-o", str(tmp_path), *words.split()]
    assert CliRunner().invoke(build_app(), command).exit_code == 0
    domains = sorted(path.parts[-3] for path in tmp_path.rglob("*.png"))
    assert domains == ["bona-fide", "lens", "lens", "print"]
    with pytest.raises(InputError, match="--attacks gives lens more than once"):
        CliRunner().invoke(build_app(), [*command, "--attacks", "lens=3"], catch_exceptions=False)


def test_gather_settings_name_with_two_values_raises():
    pytest.importorskip("torch")
    assert gather_settings(None, ["fid-images=2", "fid_images = 2"], {}) == {"fid_images": "2"}
    with pytest.raises(InputError, match="--set gives fid_images more than once"):
        gather_settings(None, ["fid-images=2", "fid_images=3"], {})
