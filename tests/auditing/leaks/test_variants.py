"""Polar strips are matched in both row orders."""

from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.io.formats.images import write_png
from support.audit_galleries import list_statuses

FORMS = ["directory", "gallery", "gallery-without-images", "encode-strips", "concatenated"]


def create_reversed_set(strips, form, directory, eye_gallery):
    """Return the strips with the limbus in row 0. The concatenated form starts with `eye_gallery`."""
    strips = np.array(strips)[:, ::-1].copy()
    if form == "encode-strips":
        return irisfast.encode_strips(strips)
    for index, strip in enumerate(strips):
        write_png(directory / f"{index}.png", strip)
    if form == "directory":
        return directory
    gallery = irisfast.encode(directory, polar=True)
    if form == "concatenated":
        return Gallery.concatenate([eye_gallery, gallery])
    return gallery if form == "gallery" else replace(gallery, source=None)


@pytest.mark.parametrize("form", FORMS)
def test_check_images_of_reversed_strips_finds_leaks(detector, render_strip, render_impostor, form, tmp_path):
    strips = [render_strip(2), render_strip(3), render_strip(0, is_real=False)]
    synthetic = create_reversed_set(strips, form, tmp_path, irisfast.encode([render_impostor(1)]))
    findings = detector.check_images(synthetic)[-3:]
    assert list_statuses(findings) == ["leak", "leak", "clean"]
    assert findings[0].variant == "reversed-rows"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("has_synthetic_images", [True, False])
def test_audit_against_reversed_real_strips_finds_leak(
    real_templates, render_strip, render_real_eye, render_impostor, form, has_synthetic_images, tmp_path
):
    real = create_reversed_set([render_strip(30)], form, tmp_path, real_templates)
    images = [render_real_eye(30).image, render_impostor(0)]
    synthetic = images if has_synthetic_images else irisfast.encode(images)
    audit = irisfast.audit(synthetic, real if form == "concatenated" else [real_templates, real])
    assert list_statuses(audit.images) == ["leak", "clean"]
