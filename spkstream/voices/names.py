"""Validates and compares people's names, in any script, case or Unicode composition."""

import unicodedata

from spkstream.errors import SpkstreamError
from spkstream.events import GUEST

RESERVED_NAMES = (GUEST, "unknown", "unavailable", "none")
MAX_NAME_LENGTH = 64
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji are spelt with these


def normalise_name(name: str) -> str:
    """Return a key that is equal for every spelling of one person's name."""
    visible = "".join(character for character in name if unicodedata.category(character) != "Cf")
    folded = unicodedata.normalize("NFKC", visible).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def validate_name(name: str) -> str:
    """Return `name` as it is stored and shown, or raise `SpkstreamError`."""
    display_name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not normalise_name(display_name):
        raise SpkstreamError("A name cannot be empty.")
    if len(display_name) > MAX_NAME_LENGTH:
        raise SpkstreamError(f"A name has {MAX_NAME_LENGTH} characters at most. Use a shorter one.")
    categories = map(unicodedata.category, set(display_name) - set(_JOINERS))
    if any(category in ("Cc", "Cf", "Cs") for category in categories):
        raise SpkstreamError(
            f"The name {display_name!r} holds a character that cannot be shown. Retype it."
        )
    if normalise_name(display_name) in RESERVED_NAMES:
        raise SpkstreamError(
            f"{display_name!r} is reserved, like all of: {', '.join(RESERVED_NAMES)}. "
            "Choose another name."
        )
    return display_name
