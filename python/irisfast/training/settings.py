"""Typed settings. A recipe subclasses `Settings` to state its paper's defaults and to add its own fields."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np

from irisfast.errors import InputError
from irisfast.nn.devices import resolve_torch_device
from irisfast.nn.geometry import ImageGeometry, View, create_geometry

DEFAULT_POLAR_WIDTH = 512  # as in the study of Cartesian and polar synthetic irises
MAX_IMAGE_SIDE = 2048
PER_CALL_SETTINGS = (
    "device",
    "threads",
    "minutes",
)  # They belong to the machine and the job, and are not inherited.


def derive_seed(*keys: int) -> int:
    """Return a 64-bit seed that depends on all `keys`."""
    return int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])


def define_setting(default: Any, minimum: float = 0, maximum: float = math.inf, mutable: bool = False) -> Any:
    """Return a field with an inclusive range. A resumed run may change its value only if it is `mutable`."""
    return field(default=default, metadata={"minimum": minimum, "maximum": maximum, "mutable": mutable})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of every recipe. Field names are the keys of config.json and of `--set`."""

    MIN_BATCH_PER_PROCESS: ClassVar[int] = 1

    view: View = "crop"  # a crop around the iris, the whole eye image, or the unwrapped strip
    size: int = define_setting(256, maximum=MAX_IMAGE_SIDE)  # image width in pixels
    height: int | None = define_setting(None, maximum=MAX_IMAGE_SIDE)  # default: size, or size / 8 if polar
    batch: int = define_setting(32, minimum=2)  # total over all processes
    steps: int = define_setting(50_000, minimum=1, mutable=True)  # the total number of training steps
    seed: int = 0  # of the initial weights and of all random sampling
    average_images: int = 10_000  # half-life of the weights' exponential moving average (EMA)

    device: Literal["auto", "cpu", "cuda"] = define_setting("auto", mutable=True)  # auto prefers a GPU
    # The floating-point type of the forward pass.
    precision: Literal["auto", "float32", "bfloat16"] = define_setting("auto", mutable=True)
    threads: int | None = define_setting(None, minimum=1, mutable=True)  # the number of CPU threads
    minutes: float | None = define_setting(None, mutable=True)  # time limit; the run can then be resumed

    # The interval between rows of metrics.csv, in steps.
    log_every: int = define_setting(20, minimum=1, mutable=True)
    # The interval between checkpoints; each evaluation also saves one.
    checkpoint_seconds: float = define_setting(60.0, mutable=True)
    # The interval between evaluations, in steps.
    evaluate_every: int = define_setting(1000, minimum=1, mutable=True)

    @property
    def geometry(self) -> ImageGeometry:
        return create_geometry(self.view == "polar", self.size, self.height)

    @classmethod
    def get_cpu_defaults(cls, polar: bool) -> dict[str, Any]:
        """Return the defaults of a run that starts on a CPU: smaller networks and fewer steps."""
        return {}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Create settings from typed values or their text, validating each against its field."""
        if _is_cpu_run(values):
            values = {**cls.get_cpu_defaults(values.get("view") == "polar"), **values}
        constraints = cls._collect_constraints()
        types = {name: hint for name, hint in get_type_hints(cls).items() if name in constraints}
        for name in values.keys() - types.keys():
            similar = difflib.get_close_matches(name, types, n=1)
            remedy = f"did you mean {similar[0]}?" if similar else f"it has {', '.join(sorted(types))}"
            raise InputError(f"this recipe has no setting {name!r}: {remedy}")
        parsed = {
            name: _parse_value(name, value, types[name], constraints[name]) for name, value in values.items()
        }
        if parsed.get("view") == "polar":
            parsed.setdefault("size", DEFAULT_POLAR_WIDTH)
        settings = cls(**parsed)
        _ = settings.geometry  # Validates size and height.
        return settings

    def get_immutable_values(self) -> dict[str, Any]:
        """Return the values that cannot change when a run is resumed."""
        constraints = self._collect_constraints()
        return {name: getattr(self, name) for name in constraints if not constraints[name].get("mutable")}

    def find_conflicts(self, stored: "Settings") -> list[str]:
        """Describe each difference that prevents resuming a run with the `stored` settings."""
        return [
            f"{name} was {value}, not {getattr(self, name)}"
            for name, value in stored.get_immutable_values().items()
            if value != getattr(self, name)
        ]

    def check_order(self, lower_name: str, upper_name: str) -> None:
        """Raise InputError if both settings have a value and the first exceeds the second."""
        lower = getattr(self, lower_name)
        upper = getattr(self, upper_name)
        if lower is not None and upper is not None and lower > upper:
            raise InputError(f"{lower_name} ({lower}) must not exceed {upper_name} ({upper})")

    @classmethod
    def _collect_constraints(cls) -> dict[str, Mapping[str, Any]]:
        """Return each field's constraints. A subclass that only overrides a default inherits them."""
        constraints: dict[str, Mapping[str, Any]] = {}
        for entry in (entry for base in cls.__mro__[:-1] for entry in fields(base)):
            constraints[entry.name] = constraints.get(entry.name) or entry.metadata
        return constraints


def read_settings(path: Path) -> dict[str, Any]:
    """Read a TOML file of `name = value` lines."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the settings in {path} as UTF-8 TOML: {error}") from error
    return {name.replace("-", "_"): value for name, value in table.items()}


def _is_cpu_run(values: Mapping[str, Any]) -> bool:
    # "cuda" is not resolved, so that a GPU run's settings can be read on a machine without one.
    device = values.get("device", "auto")
    return device != "cuda" and resolve_torch_device(device).type == "cpu"


def _parse_value(name: str, value: Any, value_type: Any, constraints: Mapping[str, Any]) -> Any:
    if get_origin(value_type) is Literal:
        if value not in get_args(value_type):
            raise InputError(f"{name} must be one of {', '.join(get_args(value_type))}, not {value!r}")
        return value
    if type(None) in get_args(value_type):
        if value is None:
            return None
        value_type = get_args(value_type)[0]
    if value_type is bool:
        return _parse_value(name, str(value).lower(), Literal["true", "false"], constraints) == "true"
    try:
        parsed = value_type(str(value))  # Parsing the text rejects 1.5 and True as integers.
    except ValueError:
        expected = "an integer" if value_type is int else "a number"
        raise InputError(f"{name} must be {expected}, not {value!r}") from None
    minimum = constraints.get("minimum", 0)
    maximum = constraints.get("maximum", math.inf)
    if value_type is not str and not (minimum <= parsed <= maximum and parsed < math.inf):
        expected = f"{minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be {expected}, not {value}")
    return parsed
