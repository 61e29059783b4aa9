"""Experiments that measure whether a synthetic set improves a recogniser or a presentation attack detector.

The functions need the `train` extra. They are imported on first use, so that `defaults` loads without torch.
"""

from typing import TYPE_CHECKING

from irisfast.lazy_exports import create_lazy_getattr

__all__ = ["pad_utility", "recognition_utility", "split_set"]

if TYPE_CHECKING:
    from irisfast.experiments.pad import pad_utility
    from irisfast.experiments.recognition import recognition_utility
    from irisfast.experiments.split import split_set
else:
    _get_export = create_lazy_getattr(
        __name__,
        {
            "pad_utility": "experiments.pad",
            "recognition_utility": "experiments.recognition",
            "split_set": "experiments.split",
        },
    )

    def __getattr__(name: str) -> object:
        if name in __all__:
            import irisfast.training  # noqa: F401 (reports a missing `train` extra before other imports)
        return _get_export(name)
