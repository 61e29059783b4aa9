from dataclasses import replace

import cv2
import irisfast
import numpy as np
import pytest


@pytest.mark.parametrize("background", [0, 128, 255])
@pytest.mark.parametrize("region", ["mask", "disc"])
def test_check_images_of_cut_out_real_irises_finds_none_clean(detector, render_real_eye, region, background):
    images = []
    for eye in (render_real_eye(number, 0) for number in range(8)):
        limbus = np.rint(eye.boundaries[1]).astype(np.int32)
        is_iris = eye.mask if region == "mask" else cv2.fillPoly(np.zeros_like(eye.image), [limbus], 1) > 0
        images.append(np.where(is_iris, eye.image, np.uint8(background)))
    assert "clean" not in detector.check_images(images).status


@pytest.mark.parametrize(
    ("attribute", "value", "reason"),
    [
        ("confidence", 0.3, "low-confidence segmentation"),
        ("dilation", 85, "atypical geometry"),
        ("dilation", 5, "atypical geometry"),
        ("concentricity", 60, "atypical geometry"),
    ],
)
def test_check_images_with_unreliable_segmentation_leaves_image_unchecked(
    detector, render_impostor, attribute, value, reason
):
    gallery = irisfast.encode([render_impostor(0), render_impostor(1)])
    gallery = replace(
        gallery, attributes={name: values.copy() for name, values in gallery.attributes.items()}
    )
    gallery.attributes[attribute][0] = value
    findings = detector.check_images(gallery)
    assert (findings[0].status, findings[0].reason.partition(":")[0]) == ("unchecked", reason)
    assert findings[1].releasable
