"""Exact, fast iris matching, and audits of synthetic iris images for leaks of real eyes."""

from typing import TYPE_CHECKING

from irisfast.lazy_exports import create_lazy_getattr

__version__ = "0.1.0"
__all__ = [
    "Gallery",
    "InputError",
    "LeakDetector",
    "RunError",
    "audit",
    "audit_sets",
    "compare",
    "dedupe",
    "distances",
    "encode",
    "encode_segmented",
    "encode_strips",
    "evaluate",
    "search",
    "segment",
    "unwrap",
    "unwrap_open_iris",
    "within",
    "write_audit",
    "write_evaluation",
    "write_kept",
]

# Type checkers read the imports, and the interpreter reads the table. A test keeps the two equal.
if TYPE_CHECKING:
    from irisfast.auditing.audit import audit, audit_sets
    from irisfast.auditing.identities.grouping import dedupe
    from irisfast.auditing.leaks.detector import LeakDetector
    from irisfast.auditing.release import write_kept
    from irisfast.encoding.codes import encode_segmented, encode_strips, unwrap
    from irisfast.encoding.pipeline import encode
    from irisfast.encoding.segment_sets import segment
    from irisfast.encoding.user_segmentation import unwrap_open_iris
    from irisfast.errors import InputError, RunError
    from irisfast.io.gallery.gallery import Gallery
    from irisfast.matching.api import compare, distances, search, within
    from irisfast.metrics.evaluation import evaluate
    from irisfast.reports.audit import write_audit
    from irisfast.reports.evaluation import write_evaluation
else:
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "Gallery": "io.gallery.gallery",
            "InputError": "errors",
            "RunError": "errors",
            "encode": "encoding.pipeline",
            "unwrap_open_iris": "encoding.user_segmentation",
            "encode_segmented": "encoding.codes",
            "encode_strips": "encoding.codes",
            "segment": "encoding.segment_sets",
            "unwrap": "encoding.codes",
            "compare": "matching.api",
            "distances": "matching.api",
            "search": "matching.api",
            "within": "matching.api",
            "evaluate": "metrics.evaluation",
            "write_evaluation": "reports.evaluation",
            "audit": "auditing.audit",
            "audit_sets": "auditing.audit",
            "LeakDetector": "auditing.leaks.detector",
            "write_audit": "reports.audit",
            "write_kept": "auditing.release",
            "dedupe": "auditing.identities.grouping",
        },
    )


def __dir__() -> list[str]:
    return __all__
