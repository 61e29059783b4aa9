"""timm backbones for single-channel images."""

from typing import Any

from torch import nn

from irisfast.errors import InputError, get_first_line
from irisfast.nn import require_modules


def create_backbone(name: str, pretrained: bool = False, **model_kwargs: Any) -> nn.Module:
    """Call `timm.create_model` with one input channel. `pretrained` downloads the published weights."""
    require_modules("timm")
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no model called {name!r}")
    try:
        return timm.create_model(name, pretrained=pretrained, in_chans=1, **model_kwargs)
    except Exception as error:  # A failed download and an unsupported model each raise many exception types.
        problem = (
            "could not be loaded with pretrained weights" if pretrained else "is not a supported backbone"
        )
        raise InputError(f"timm model {name} {problem}: {get_first_line(error)}") from error
