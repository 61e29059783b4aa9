import re

import pytest
from support.docs_examples import PAGES, ROOT, get_page_id


def read_prose(page):
    """Return a page without its code blocks, whose comments would pass for headings."""
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_relative_links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", read_prose(page)))


def find_broken_links(page):
    broken_links = []
    for link in list_relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_manual_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_find_broken_links_missing_file_or_anchor_is_reported(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `title`\n```sh\n# comment\n```\n"
        "[a](#the-title) [b](page.md#the-title) [c](https://example.org) [`d`](missing.md) [e](#comment)\n"
    )
    assert find_broken_links(page) == ["missing.md", "#comment"]


def test_readme_index_links_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / link for link in list_relative_links(readme)} == {readme}


def test_manual_source_paths_exist():
    text = "".join(map(read_prose, PAGES))
    paths = re.findall(r"`((?:\w+/)+\w+\.(?:py|h|cpp|cuh|sh))`", text)
    paths += [f"{module.replace('.', '/')}.py" for module in re.findall(r"python -m (bench[\w.]+)", text)]
    assert len(paths) > 10
    roots = [ROOT, ROOT / "python/irisfast"]
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
