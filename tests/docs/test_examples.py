import pytest
from support.docs_examples import PAGES, get_page_id, list_examples, run_page


@pytest.mark.parametrize("page", list(filter(list_examples, PAGES)), ids=get_page_id)
def test_manual_examples_run_in_order_succeed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, monkeypatch)


def test_run_page_invalid_command_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.md"
    page.write_text("```sh\nirisfast info --jason\nirisfast info\n```\n")
    with pytest.raises(AssertionError, match="status 2"):
        run_page(page, monkeypatch)
