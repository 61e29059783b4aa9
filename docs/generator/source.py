"""Reads definitions, docstrings and comments from the package's source, with griffe."""

import io
import tokenize
from functools import cache
from pathlib import Path
from typing import Any

import griffe
import irisfast


@cache
def load_package() -> Any:
    return griffe.load("irisfast", search_paths=[Path(irisfast.__file__).parents[1]], allow_inspection=False)


def find_definition(path: str) -> Any:
    """Return the griffe object at a dotted path, following imports, or None if it is not in irisfast."""
    try:
        definition = load_package().modules_collection[path]
        return definition.final_target if definition.is_alias else definition
    except (KeyError, griffe.AliasResolutionError):
        return None


@cache
def read_comments(module: Any) -> dict[int, tokenize.TokenInfo]:
    tokens = tokenize.generate_tokens(io.StringIO(module.filepath.read_text(encoding="utf-8")).readline)
    return {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}


def get_summary(definition: Any) -> str:
    """Return the docstring's first paragraph, or else the comment after or above an attribute."""
    if definition.docstring is not None:
        return " ".join(definition.docstring.value.partition("\n\n")[0].split())
    if not definition.is_attribute:
        return ""
    comments = read_comments(definition.module)
    tokens = [
        comments[line] for line in range(definition.lineno, definition.endlineno + 1) if line in comments
    ]
    if not tokens:
        line = definition.lineno - 1
        while line in comments and comments[line].line.lstrip().startswith("#"):
            tokens.insert(0, comments[line])
            line -= 1
    return " ".join(token.string.lstrip("# ") for token in tokens)
