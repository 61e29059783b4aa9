"""A user's program, which test_typing.py type-checks and never runs.

`assert_type` fails if a result is Any, and mypy reports each `type: ignore` that suppresses no error.
"""

from pathlib import Path
from typing import Any, assert_type

import irisfast
import numpy as np
from irisfast.auditing.leaks.findings import Findings
from irisfast.auditing.results import Audit
from irisfast.matching.api import Hits, Matches, Neighbours
from irisfast.runtime.resume import keep_progress
from numpy.typing import NDArray

gallery = irisfast.encode("eyes", threads=2)
assert_type(gallery, irisfast.Gallery)
assert_type(irisfast.encode([Path("left.png"), Path("right.png")]), irisfast.Gallery)
assert_type(irisfast.encode(np.zeros((2, 240, 320), np.uint8)), irisfast.Gallery)
assert_type(irisfast.encode_strips(np.zeros((2, 64, 512), np.uint8)), irisfast.Gallery)
assert_type(irisfast.Gallery.open("eyes.iris").names, list[str])

# Results are checked as NumPy arrays. Any stands for the torch or CuPy arrays of templates on a GPU.
distances = irisfast.distances(gallery, gallery, shifts="all", mirror=True)
assert_type(distances, NDArray[np.float32] | Any)
assert_type(irisfast.compare(gallery, gallery, [(0, 1)]), Matches)
assert_type(irisfast.compare(gallery, gallery, zip(range(2), range(2), strict=True)), Matches)
assert_type(irisfast.compare(gallery, gallery, np.zeros((1, 2), int)), Matches)
assert_type(irisfast.search(gallery, gallery, k=5, device="cpu"), Neighbours)
assert_type(irisfast.search(gallery, gallery).index, NDArray[np.int64] | Any)
assert_type(irisfast.within(gallery, gallery, 0.35), Hits)
assert_type(irisfast.evaluate(gallery).eer, float)
assert_type(irisfast.dedupe(gallery).threshold, float)

with keep_progress("report") as checkpoint_directory:
    assert_type(checkpoint_directory, Path)
    audit = irisfast.audit("synthetic", [gallery, gallery], false_alarm=0.01)
    assert_type(audit, Audit)
    assert_type(audit.images[0].releasable, bool)
    irisfast.write_audit(audit, "report")
assert_type(irisfast.write_kept(audit, Path("kept")), int)
assert_type(irisfast.LeakDetector(gallery).check_images("synthetic"), Findings)

irisfast.serach(gallery, gallery)  # type: ignore[attr-defined]
irisfast.encode(5)  # type: ignore[arg-type]
irisfast.audit(5, "real")  # type: ignore[arg-type]
irisfast.search("eyes", gallery)  # type: ignore[arg-type]
irisfast.search(gallery, gallery, k="5")  # type: ignore[arg-type]
irisfast.search(gallery, gallery, mirrored=True)  # type: ignore[call-arg]
irisfast.within(gallery, gallery)  # type: ignore[call-arg]
irisfast.evaluate(gallery, threads="2")  # type: ignore[arg-type]
irisfast.audit("synthetic", "real", false_alarm="1%")  # type: ignore[arg-type]
irisfast.write_kept(gallery, "kept")  # type: ignore[arg-type]
distances.minimum()  # type: ignore[union-attr]
