"""Identity labels as users type them: missing-value markers, Unicode forms and spellings of a side."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from unicodedata import normalize

# "Na" and "Nan" are personal names, so only these spellings of them count.
_CASED_MISSING_MARKERS = frozenset(["NA", "na", "NaN", "nan", "NAN", "NaT", "\\N"])
_MISSING_MARKERS = frozenset(
    [
        *("", "-", "--", "–", "—", ".", "?", "??", "???"),
        *("-1", "−1", "-1.0", "-1,0", "-1.00", "-999", "-9999"),
        *("n/a", "n.a.", "<na>", "null", "(null)", "none", "(blank)"),
        *("unknown", "missing", "unlabeled", "unlabelled", "undefined"),
        *("#n/a", "#na", "#nv", "#ref!", "#value!", "#name?", "#null!", "#num!", "#div/0!"),
    ]
)
# Exports, and copying and pasting, leave these at the ends of a cell.
_INVISIBLE_CHARACTERS = "\0\u200b\u200e\u200f\u202a\u202c\ufeff"
_SIDE_SPELLINGS = {
    "L": "l left lefteye eyeleft os le lt oculussinister links gauche izquierdo esquerdo sinistro 左 左眼",
    "R": "r right righteye eyeright od re rt oculusdexter rechts droit derecho direito destro 右 右眼",
}
_SIDES = {spelling: side for side, spellings in _SIDE_SPELLINGS.items() for spelling in spellings.split()}
_SIDE_PUNCTUATION = str.maketrans("", "", " ._-")
_SIDE_SUFFIX = re.compile(r"(?<=[/_ -])(?:l|r|os|od|(?:left|right)(?:[_ -]?eye)?)$", re.IGNORECASE)
_REDUNDANT_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, or a marker that tables use for a missing value."""
    cell = cell.strip()
    return cell in _CASED_MISSING_MARKERS or cell.lower() in _MISSING_MARKERS


def parse_label(value: object) -> str | None:
    """Return `value` as NFC text, or None if it is missing: such rows must not become one large identity."""
    if value is None:
        return None
    text = str(value)
    if not text.isprintable():
        text = text.strip(_INVISIBLE_CHARACTERS)
    return None if is_missing(text) else normalize("NFC", text)


def parse_side(text: str) -> str | None:
    """Return "L" or "R" if `text` names an eye's side, as "left", "OD" and "O.S." do."""
    return _SIDES.get(normalize("NFKC", text).lower().translate(_SIDE_PUNCTUATION))


def split_side(identity: str) -> tuple[str, str | None]:
    """Return the text before a trailing side marker, with its separator, and that side."""
    match = _SIDE_SUFFIX.search(identity)
    return (identity[: match.start()], parse_side(match[0])) if match else (identity, None)


def unify_side_spellings(identities: Sequence[str | None]) -> list[str | None]:
    """Give identities that differ only in the spelling of their side, as 7/OD and 7/R do, the first one."""
    spellings: dict[tuple[str, str | None], str] = {}
    unified = {
        identity: spellings.setdefault(split_side(identity), identity)
        for identity in dict.fromkeys(identities)
        if identity
    }
    return [identity and unified[identity] for identity in identities]


def find_ambiguous_labels(identities: Iterable[str | None]) -> list[list[str]]:
    """Return each group of subjects that differ only in leading zeros, a final ".0", case or letter width."""
    groups = defaultdict(set)
    for identity in filter(None, set(identities)):
        prefix, side = split_side(identity)
        subject = prefix[:-1] if side else prefix
        groups[_REDUNDANT_ZEROS.sub("", normalize("NFKC", subject)).casefold()].add(subject)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)
