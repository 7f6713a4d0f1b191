"""From a file, the environment and flags to a `Config`, with errors that name the key."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import platformdirs
from pydantic import ValidationError

from spkstream.config.section import Section
from spkstream.config.settings import Config
from spkstream.config.toml import parse_toml
from spkstream.errors import SpkstreamError
from spkstream.runtime.text import read_text

VARIABLES = {
    "SPKSTREAM_HOME": "home",
    "SPKSTREAM_MODEL": "recognition.model",
    "SPKSTREAM_SCORERS": "recognition.scorers",
}


def get_default_config_path() -> Path:
    return platformdirs.user_config_path("spkstream") / "config.toml"


def resolve_config_path() -> Path | None:
    """Return the file named by SPKSTREAM_CONFIG, else the default file if it exists."""
    if configured_path := os.environ.get("SPKSTREAM_CONFIG"):
        return Path(configured_path)
    return get_default_config_path() if get_default_config_path().exists() else None


def load_config(path: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """Load the file at `path`, then apply environment variables, then `flags`.

    `flags` maps dotted keys to values, with None for unset.
    """
    path = path or resolve_config_path()
    config = (
        validate_config(parse_toml(read_text(path), str(path)), str(path)) if path else Config()
    )
    for variable, key in VARIABLES.items():
        config = override_config(config, {key: os.environ.get(variable) or None}, variable)
    return override_config(config, flags or {})


def override_config(
    config: Config, values: Mapping[str, object], origin: str = "The command line"
) -> Config:
    """Return a copy with `values` set under their dotted keys. None leaves a key unchanged."""
    table = config.model_dump(exclude_unset=True)
    for key, value in values.items():
        if value is not None:
            *sections, leaf_key = key.split(".")
            subtable = table
            for section in sections:
                subtable = subtable.setdefault(section, {})
            subtable[leaf_key] = value
    return validate_config(table, origin)


def validate_config(table: Mapping[str, Any], origin: str) -> Config:
    """Build a `Config` from `table`. `origin` names the table's source in errors."""
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        # Values are omitted, since one may be a password.
        violations = "; ".join(_format_violation(violation) for violation in error.errors())
        raise SpkstreamError(f"{origin}: {violations}.") from None


def _format_violation(violation: Mapping[str, Any]) -> str:
    location = [str(part) for part in violation["loc"] if part != "[key]"]
    key = ".".join(location)
    if violation["type"] == "extra_forbidden":
        known_keys = _list_section_keys(location[:-1])
        close_matches = get_close_matches(location[-1].lower(), known_keys, n=1)
        hint = (
            f"did you mean {close_matches[0]}?"
            if close_matches
            else f"known here: {', '.join(known_keys)}"
        )
        if len(location) > 1 and location[-1] in Config.model_fields:
            hint = "it belongs at the top, above every [heading]"
        return f"unknown key {key} ({hint})"
    if violation["type"] in ("model_type", "dict_type"):
        return f"{key} must be a section, written [{key}] with its keys below"
    return f"{key}: {violation['msg'].removeprefix('Value error, ')}"


def _list_section_keys(location: list[str]) -> list[str]:
    section: type[Section] = Config
    is_mapping_key = False  # as in rooms.NAME
    for part in location:
        if is_mapping_key or part not in section.model_fields:
            is_mapping_key = False
            continue
        annotation = section.model_fields[part].annotation
        is_mapping_key = getattr(annotation, "__origin__", None) is dict
        for candidate_type in (annotation, *get_args(annotation)):
            if isinstance(candidate_type, type) and issubclass(candidate_type, Section):
                section = candidate_type
    return list(section.model_fields)
