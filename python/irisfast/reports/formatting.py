"""Formats numbers for reports and console summaries."""

import math

import numpy as np

MISSING_VALUE = "–"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_percent(fraction: float | None) -> str:
    """Return a percentage with three significant digits. A fraction below 1 is never rounded to 100%."""
    if fraction is None or math.isnan(fraction):
        return MISSING_VALUE
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{format_significant(100 * fraction)}%"


def format_decimal(value: float | None, decimals: int = 3) -> str:
    return MISSING_VALUE if value is None or math.isnan(value) else f"{value:,.{decimals}f}"


def format_approximate(value: float | None) -> str:
    """Return two significant digits, in scientific notation outside the range [0.001, 1,000,000)."""
    if value is None or not math.isfinite(value):
        return MISSING_VALUE
    if value == 0 or 1e-3 <= value < 1e6:
        return f"{float(f'{value:.2g}'):,g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa} × {format_power_of_ten(int(exponent))}".removeprefix("1.0 × ")


def format_significant(value: float) -> str:
    """Return three significant digits, without an exponent."""
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")


def format_power_of_ten(exponent: int) -> str:
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}" if exponent else "1"
