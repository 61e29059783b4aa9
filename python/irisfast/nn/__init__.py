"""Differentiable operators, layers, networks and feature extractors. Requires the `train` extra."""

from importlib.util import find_spec

from irisfast.errors import InputError


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed.

    Commands report it as a usage error, and Python code can catch it as an `ImportError`.
    """


def require_modules(*module_names: str) -> None:
    """Raise `MissingExtraError`, with installation instructions, if any of the modules is not installed."""
    if missing := [name for name in module_names if find_spec(name) is None]:
        raise MissingExtraError(
            f"this feature requires {', '.join(missing)}: install the train extra, with "
            "`pip install '.[train]'` in irisfast's source directory"
        )


require_modules("torch")

from irisfast.nn.ops.rbf import rbf_shift  # noqa: E402
from irisfast.nn.ops.soft_codes import SoftGabor, soft_hamming, soft_unwrap  # noqa: E402

__all__ = ["SoftGabor", "rbf_shift", "soft_hamming", "soft_unwrap"]
