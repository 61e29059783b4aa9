"""One trainer, a recipe for each paper, and the functions that use a run. Needs the `train` extra."""

from typing import TYPE_CHECKING

from irisfast.lazy_exports import create_lazy_getattr
from irisfast.nn import require_modules

require_modules("accelerate", "safetensors", "tensorboard")

__all__ = ["detect", "generate", "train", "translate"]

if TYPE_CHECKING:
    from irisfast.inference.detect import detect
    from irisfast.inference.generate import generate
    from irisfast.inference.translate import translate
    from irisfast.training.trainer import train
else:
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "detect": "inference.detect",
            "generate": "inference.generate",
            "translate": "inference.translate",
            "train": "training.trainer",
        },
    )
