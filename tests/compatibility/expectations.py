"""Reads the expectations in data/, which record_release.py generated from the released package."""

import json
from pathlib import Path

DATA_DIRECTORY = Path(__file__).with_name("data")
# Four simulated identities, each with two bona fide images, a print and a lens. The files are committed
# because run fingerprints hash their bytes.
IMAGE_DIRECTORY = DATA_DIRECTORY / "images"


def load_expected(name):
    return json.loads((DATA_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def find_differences(expected, actual, location=""):
    """Return a message for each part of `expected` that `actual` lacks.

    `actual` may have additional dictionary keys and list items. All other values must be equal.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = [f"{location}/{key} is missing" for key in expected if key not in actual]
        for key in (key for key in expected if key in actual):
            differences += find_differences(expected[key], actual[key], f"{location}/{key}")
        return differences
    if isinstance(expected, list) and isinstance(actual, list):
        return [f"{location} lacks {item!r}" for item in expected if item not in actual]
    return [] if expected == actual else [f"{location} is {actual!r}, expected {expected!r}"]
