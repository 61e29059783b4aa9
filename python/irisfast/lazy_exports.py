"""Imports a package's public names on first use, which keeps start-up short and avoids import cycles."""

from collections.abc import Callable
from importlib import import_module


def create_lazy_getattr(package: str, modules_by_name: dict[str, str]) -> Callable[[str], object]:
    """Return a module-level `__getattr__` that imports each name from `irisfast.<module>`."""

    def get_export(name: str) -> object:
        if name not in modules_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"irisfast.{modules_by_name[name]}"), name)

    return get_export
