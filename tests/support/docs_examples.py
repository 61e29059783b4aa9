"""Runs a page of the manual as its reader would: each `sh` and `python` block in order, in one directory.

- A set in INPUT_SETS is simulated for a page that reads it before writing it.
- bash runs the `sh` blocks, and passes each `irisfast` command back to this process, to save its start-up.
- A block after `<!-- not run: REASON -->` is skipped.
- Long work is scaled down by `scale_down_arguments` and `scale_down_training`, and by nothing else.
"""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from support.commands import run_cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

INPUT_SETS = {
    "eyes": "--identities 20 --samples 3",
    "real": "--identities 20 --samples 3",
    "probes": "--identities 4 --samples 4",
    "synthetic": "--identities 10 --samples 2 --seed 1",
    "unseen": "--identities 10 --samples 2 --seed 2",
    "other": "--identities 10 --samples 2 --seed 3",
}
MAX_OPTION_VALUES = {"--identities": 20, "--samples": 4}
MAX_SETTING_VALUES = {
    "steps": 2,
    "rasgan_steps": 2,
    "size": 64,
    "batch": 4,
    "channels": 8,
    "fid_images": 4,
    "leak_images": 4,
}
VERDICT_EXIT_STATUSES = (3, 4)

_TRAINING_PATTERN = re.compile(r"\b(train|utility)\b")
_BLOCK_PATTERN = re.compile(
    r"^(<!-- not run: [^\n]+ -->\s*)?```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL
)
_SHELL_PRELUDE = r"""
set -e
irisfast() {
    printf '%s\0' "$PWD" "$@" >&$REQUEST_FD; echo >&$REQUEST_FD
    read -r -u $RESPONSE_FD status; return $status
}
for program in pip make torchrun; do eval "$program() { :; }"; done
"""


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def list_examples(page):
    """Return (language, code) of each block that is run. Leading blank lines keep the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        (match[2], "\n" * text.count("\n", 0, match.start(3)) + match[3])
        for match in _BLOCK_PATTERN.finditer(text)
        if not match[1]
    ]


def run_page(page, monkeypatch):
    """Run the page's examples in the current directory."""
    examples = list_examples(page)
    text = re.sub("#.*", "", "".join(code for _, code in examples))
    for name, options in INPUT_SETS.items():
        first_use = re.search(rf"(-o |--keep )?(?<![\w.-]){name}(?![\w.-])", text)
        if first_use and not first_use[1]:
            assert run_cli("simulate", "-o", name, *options.split()) == 0
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if _TRAINING_PATTERN.search(text):
        scale_down_training(monkeypatch)
    namespace = {"__name__": "example"}
    for language, code in examples:
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            run_shell(code)


def run_shell(code):
    request_reader, request_writer = os.pipe()
    response_reader, response_writer = os.pipe()
    environment = os.environ | {"REQUEST_FD": str(request_writer), "RESPONSE_FD": str(response_reader)}
    original_directory = Path.cwd()
    with (
        subprocess.Popen(
            ["bash", "-c", _SHELL_PRELUDE + code], env=environment, pass_fds=(request_writer, response_reader)
        ) as shell,
        os.fdopen(request_reader) as requests,
        os.fdopen(response_writer, "w") as responses,
    ):
        os.close(request_writer)
        os.close(response_reader)
        for request in requests:
            directory, *arguments, _ = request.split("\0")
            os.chdir(directory)
            print(run_example_command(scale_down_arguments(arguments)), file=responses, flush=True)
    os.chdir(original_directory)
    assert shell.returncode == 0, f"this example exited with status {shell.returncode}:\n{code.strip()}"


def run_example_command(arguments):
    """Run a command and return its exit status, or 0 for any verdict of an audit."""
    print("$ irisfast", *arguments)
    status = run_cli(*arguments)
    return 0 if arguments[0] == "audit" and status in VERDICT_EXIT_STATUSES else status


def scale_down_arguments(arguments):
    """Return a command's arguments with smaller counts, and without downloads."""
    scaled = [
        str(min(int(value), MAX_OPTION_VALUES[option])) if option in MAX_OPTION_VALUES else value
        for option, value in zip(["", *arguments], arguments, strict=False)
    ]
    if "--realism" in arguments and "--extractor" not in arguments:
        scaled += ["--extractor", "random-features"]
    if arguments[0] == "generate":
        scaled += ["--unfiltered"]  # Two steps of training give no iris that would pass the filter.
    if arguments[0] == "utility" and arguments[1] != "split":
        scaled += ["--seeds", "2"]
    return scaled


def scale_down_training(monkeypatch):
    """Limit the settings of every run, including defaults and auxiliary runs, to MAX_SETTING_VALUES."""
    from irisfast.training.settings import Settings

    parse_settings = Settings.from_values.__func__

    def parse_small_settings(settings_type, values):
        settings = parse_settings(settings_type, values)
        limits = {name: limit for name, limit in MAX_SETTING_VALUES.items() if hasattr(settings, name)}
        return replace(settings, **{name: min(getattr(settings, name), limits[name]) for name in limits})

    monkeypatch.setattr(Settings, "from_values", classmethod(parse_small_settings))
