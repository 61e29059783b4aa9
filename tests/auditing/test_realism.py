import cv2
import irisfast
import numpy as np
from irisfast.io.formats.images import write_png


class ThumbnailEmbedder:
    name = "thumbnails"

    def __call__(self, images):
        return np.array([cv2.resize(image, (3, 2)).ravel() for image in images], np.float32)


class AspectRatioEmbedder:
    name = "aspect ratios"

    def __call__(self, images):
        return np.array([[image.shape[1] / image.shape[0]] for image in images], np.float32)


def test_audit_with_embedder_measures_every_readable_input(real_gallery, render_impostor, tmp_path):
    for eye, name in enumerate([*"012345", ".hidden"]):
        write_png(tmp_path / f"synthetic/{name}.png", render_impostor(eye))
    write_png(tmp_path / "synthetic/blank.png", np.zeros((60, 80), np.uint8))
    (tmp_path / "synthetic/truncated.png").write_bytes(b"\x89PNG")
    audit = irisfast.audit(tmp_path / "synthetic", real_gallery, embedder=ThumbnailEmbedder())
    irisfast.write_audit(audit, tmp_path / "report")
    assert (audit.realism.synthetic.synthetic_count, audit.realism.synthetic.real_count) == (7, 40)
    assert audit.realism.floor.synthetic_count + audit.realism.floor.real_count == 40
    assert "Features from thumbnails" in (tmp_path / "report/report.html").read_text(encoding="utf-8")


def test_audit_of_strips_with_embedder_unwraps_real_eyes(real_gallery, render_strip):
    strips = [render_strip(eye, is_real=False) for eye in range(5)]
    audit = irisfast.audit(strips, real_gallery, embedder=AspectRatioEmbedder())
    assert audit.realism.synthetic.fid == 0
    assert "unwrapped" in audit.caveats[0]
