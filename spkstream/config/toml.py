"""TOML as users type it, or paste it from a web page or a word processor."""

import re
import tomllib
from typing import Any

from spkstream.errors import SpkstreamError

MAX_CHARACTERS = 1 << 18
MAX_LINE_LENGTH = 4096  # the parser's cost is quadratic in the length of a dotted key
# Closing quotes are optional, so that every scan is linear.
_TOKENS = re.compile(
    r"""
    "{3}[\s\S]*?(?:"{3}|\Z) | '{3}[\s\S]*?(?:'{3}|\Z) | "(?:\\.|[^"\\\n])*"? | '[^'\n]*'? | \#.*
    | [\u201c-\u201e] (?P<double>[^\u201c-\u201e"\n]*) [\u201c-\u201e"]
    | [\u2018-\u201a] (?P<single>[^\u2018-\u201a'\n]*) [\u2018-\u201a']
    | (?P<space>[^\S \t\n])
    | (?P<stray>[\u200b\u2060\ufeff\x1a] | ```\w*)
    """,
    re.VERBOSE,
)
_HINTS = {
    "Unescaped": "A backslash needs single quotes around the value.",
    "hex value": "A backslash needs single quotes around the value.",
    "twice": "Put the keys of both under one heading.",
    "overwrite": "Give each key once.",
}
_DEFAULT_HINT = 'Lines look like [rooms.hall], input = "mic", adapt = true or fade_s = 0.5.'


def parse_toml(text: str, label: str) -> dict[str, Any]:
    """Parse `text` after `repair_toml`. `label` names the file in errors.

    Errors give the line number and never quote the line, which may hold a password.
    """
    text = _normalise_newlines(text)
    if len(text) > MAX_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE_LENGTH:
        raise SpkstreamError(
            f"{label} is over {MAX_CHARACTERS >> 10} kB, or has a line of over {MAX_LINE_LENGTH} "
            "characters. Is it the right file?"
        )
    try:
        return tomllib.loads(repair_toml(text))
    except RecursionError:
        raise SpkstreamError(f"{label} is nested too deeply. Is it the right file?") from None
    except ValueError as error:
        hints = (hint for fragment, hint in _HINTS.items() if fragment in str(error))
        raise SpkstreamError(
            f"{label} is not valid TOML: {error}. {next(hints, _DEFAULT_HINT)}"
        ) from None


def repair_toml(text: str) -> str:
    """Replace curly quotes, exotic spaces and Markdown fences. Valid TOML is returned unchanged.

    It applies no size limit: check a user's file with `parse_toml` first.
    """
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return _TOKENS.sub(_repair_token, _normalise_newlines(text))
    return text


def _normalise_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _repair_token(token: re.Match[str]) -> str:
    """Strings and comments are left unchanged."""
    match token.lastgroup:
        case "double":
            return f'"{token["double"]}"'
        case "single":
            return f"'{token['single']}'"
        case "space":
            return " "
        case "stray":
            return ""
    return token[0]
