import irisfast
import numpy as np
import pytest
from support.audit_galleries import list_statuses
from support.synthetic_codes import make_gallery


def test_check_images_returns_same_findings_as_audit(
    detector, real_directory, render_real_eye, render_impostor
):
    images = [render_impostor(0), render_real_eye(3).image, np.zeros((60, 80), np.uint8), render_impostor(0)]
    findings = detector.check_images(images)
    assert list(findings) == list(irisfast.audit(images, real_directory).images)
    assert list_statuses(findings) == ["clean", "leak", "unchecked", "clean"]
    assert [finding.detector for finding in findings] == [None, "iris-code", None, None]
    assert findings.releasable.tolist() == [True, False, False, False]


def test_check_images_with_uncalibrated_real_set_releases_nothing(impostor_codes):
    findings = irisfast.LeakDetector(make_gallery(range(5), samples=3)).check_images(impostor_codes.take([0]))
    assert (findings[0].status, findings[0].releasable) == ("clean", False)


def test_leak_detector_without_real_set_raises_input_error():
    with pytest.raises(irisfast.InputError, match="needs a real set"):
        irisfast.LeakDetector(None)
