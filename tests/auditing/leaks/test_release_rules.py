from dataclasses import replace

import irisfast
import numpy as np
import pytest
from irisfast import Gallery
from irisfast.reports.audit_summary import summarise_audits
from support.audit_galleries import add_failures, join_galleries, list_statuses
from support.synthetic_codes import make_captures, make_gallery


def test_check_images_with_leak_flags_its_identity_and_failures(code_detector):
    gallery = Gallery.from_arrays(*make_captures([7, 1000, 1001, 1001], seed=5), identities="aabb")
    findings = code_detector.check_images(add_failures(gallery, 1, identity="a"))
    assert list_statuses(findings) == ["leak", "leak", "clean", "clean", "leak"]


@pytest.mark.parametrize("batch_size", [5, 17, 201])
def test_audit_of_batch_directories_flags_only_leak(real_codes, impostor_codes, batch_size):
    gallery = join_galleries(make_gallery([7], seed=5), impostor_codes)
    identities = [f"batch{index // batch_size}" for index in range(201)]
    audit = irisfast.audit(replace(gallery, identities=identities), real_codes)
    assert (audit.counts["leak"], audit.uniqueness.distinct) == (1, 201)
    assert audit.images.releasable.sum() > 190


def test_audit_of_mode_collapsed_set_releases_one_image_per_eye(real_codes):
    audit = irisfast.audit(make_gallery(range(1000, 1010), samples=40, labelled=False), real_codes)
    summary = summarise_audits([audit])
    assert (summary["uniqueness"]["distinct_identities"], summary["uniqueness"]["largest_group"]) == (10, 40)
    assert summary["uniqueness"]["capacity"] < 10
    assert audit.verdict == "no-leak-found"
    assert 8 <= summary["releasable"] <= 10


def test_audit_with_sample_inside_release_threshold_withholds_its_identity(real_codes, impostor_codes):
    codes, masks = impostor_codes.to_arrays()
    codes[0, :4] = make_captures([3], flip_rate=0.17, seed=2)[0][0, :4]
    audit = irisfast.audit(Gallery.from_arrays(codes, masks, np.arange(200) // 2), real_codes)
    assert audit.threshold < audit.images[0].distance < audit.release_threshold
    assert [(finding.status, finding.releasable) for finding in audit.images[:2]] == [("clean", False)] * 2
    assert audit.images.releasable.sum() > 180
