import pytest
from irisfast.errors import InputError
from irisfast.io.datasets.domains import assign_domains, index_domains
from irisfast.io.datasets.image_set import open_set


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_assign_domains_top_directory_is_domain_and_not_identity(tmp_path):
    create_files(tmp_path, "live/001/a_L.png", "print/001/b_L.png", "print/c.png", "stray.png")
    images = assign_domains(open_set(tmp_path))
    assert images.columns["domain"] == ["live", "print", "print", ""]
    assert images.identities == ["001/L", "001/L", None, None]
    assert images.notes[-1] == "domains by the top-level directory: 1 without one, 1 live, 2 print"
    assert assign_domains(images) is images


def test_assign_domains_identity_pattern_keeps_identities(tmp_path):
    create_files(tmp_path, "live/7_a.png", "print/7_b.png")
    assert assign_domains(open_set(tmp_path, identity=r"(\d)_")).identities == ["7", "7"]


def test_assign_domains_manifest_overrides_directories_and_ignores_case(tmp_path):
    create_files(tmp_path, "001/a.png", "001/b.png", "002/a.png")
    (tmp_path / "manifest.csv").write_text("path,Domain\n001/a.png,live\n001/b.png,Print\n002/a.png,print \n")
    images = assign_domains(open_set(tmp_path))
    assert images.identities == ["001", "001", "002"]
    labels, names = index_domains(images.columns["domain"])
    assert (labels.tolist(), names) == ([1, 0, 0], ("Print", "live"))


def test_assign_domains_numbered_directories_are_rejected(tmp_path):
    with pytest.raises(InputError, match="look like identities"):
        assign_domains(open_set(create_files(tmp_path, "001/a.png", "002/a.png")))


def test_assign_domains_full_width_letters_are_same_domain(tmp_path):
    (tmp_path / "m.csv").write_text("path,domain\na.png,live\nb.png,\uff4cive\n", encoding="utf-8")
    assert assign_domains(open_set(tmp_path / "m.csv")).columns["domain"] == ["live", "live"]
