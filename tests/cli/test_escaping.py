"""Users' names and labels stay text: in tables, in a report and on a terminal."""

import csv
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from irisfast.io.formats.tables import unescape_cell
from irisfast.io.gallery.gallery import Failure
from support.commands import run_cli
from support.synthetic_codes import make_gallery

SPECIAL_TEXTS = ["=1+1", "+a,\"b\"'c'", "-<u>d</u>&amp;", "@{{7*7}}\n=e", "\t=f", "[red]\x1b[2Jg"]


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    failures = [Failure(text, text) for text in SPECIAL_TEXTS]
    gallery = replace(
        make_gallery(range(3), 2),
        names=SPECIAL_TEXTS,
        identities=sorted(SPECIAL_TEXTS[:3] * 2),
        failures=failures,
    )
    gallery.save(tmp_path / "a.iris")
    monkeypatch.chdir(tmp_path)

    def run_and_check(*arguments, expected_status=0):
        assert run_cli(*arguments) == expected_status
        assert "\x1b" not in "".join(capsys.readouterr())

    return run_and_check


@pytest.mark.parametrize(
    ("arguments", "table"),
    [
        ("search a.iris a.iris -o out.csv", "out.csv"),
        ("dedupe a.iris -o out.csv --threshold 0.35", "out.csv"),
        ("evaluate a.iris -o out", "out/failures.csv"),
    ],
)
def test_csv_output_names_with_formula_prefixes_are_escaped(run_command, tmp_path, arguments, table):
    run_command(*arguments.split())
    with (tmp_path / table).open(newline="", encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert set(SPECIAL_TEXTS) <= set(map(unescape_cell, cells))
    for cell in cells:
        assert not cell.lstrip().startswith(("=", "+", "-", "@")) or float(cell) <= 0


def test_html_report_names_with_markup_are_escaped(run_command, tmp_path):
    run_command("evaluate", "a.iris", "-o", "out")
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert "u" not in tags
    assert all(text in "".join(texts) for text in ("<u>d</u>&amp;", "{{7*7}}", "\"b\"'c'"))


def test_error_message_name_with_control_sequence_is_escaped(run_command):
    run_command("convert", f"{SPECIAL_TEXTS[-1]}.iris", "out.jsonl", expected_status=2)
