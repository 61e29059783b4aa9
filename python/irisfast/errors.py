"""The expected errors, which commands print without a traceback, and helpers for their messages."""

from numbers import Integral


class InputError(ValueError):
    """An input or an argument is invalid. Commands exit with status 2."""


class RunError(RuntimeError):
    """Valid input could not be processed. Commands exit with status 1."""


def require_integer(value: object, name: str, minimum: int) -> int:
    """Return `value` as an int, or raise an InputError that names the parameter `name`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def escape_unprintable(text: str) -> str:
    """Escape unprintable characters, so that a file name cannot send control sequences to a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def get_first_line(error: Exception) -> str:
    """Return the first line of a library's error message, or the type's name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
