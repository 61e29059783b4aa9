import irisfast
from support.commands import run_cli


def test_version_option_without_subcommand_prints_the_version(capsys):
    assert run_cli("--version") == 0
    assert capsys.readouterr().out == f"irisfast {irisfast.__version__}\n"
