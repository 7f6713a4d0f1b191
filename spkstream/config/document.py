"""Edits of TOML text that keep every comment, and the layout of everything that is not changed."""

import tomllib
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Comment, Table, Whitespace


def update_table(text: str, table_path: Sequence[str], values: Mapping[str, Any]) -> str:
    """Return `text` with `values` set in a table, which is created if needed. None removes a key.

    Args:
        text: Valid TOML with LF line endings.
        table_path: The table's dotted name, split; empty for the top level.
        values: Keys to plain Python values.
    """
    document = tomlkit.parse(text)
    table = _find_table(document, table_path)
    if table is None:
        return _add_table(text, table_path, {k: v for k, v in values.items() if v is not None})
    # tomlkit files the comments above the next header under this table, and appends after them.
    trailing_items = []
    while isinstance(table, Table) and table.value.body:
        if not isinstance(table.value.body[-1][1], Comment | Whitespace):
            break
        trailing_items.append(table.value.body.pop())
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif table.get(key) != value:
            table[key] = value
    if trailing_items:
        table.value.body.extend(reversed(trailing_items))
    return tomlkit.dumps(document)


def remove_table(text: str, table_path: Sequence[str]) -> str:
    """Return `text` without the table's header and keys. Comments on their own lines stay."""
    document = tomlkit.parse(text)
    table = _find_table(document, table_path)
    if isinstance(table, Table):
        # Deleting the table would delete the comments above the next header too.
        marker = uuid.uuid4().hex
        table.comment(marker)
        if marker in tomlkit.dumps(document):  # dotted keys have no header
            for key in list(table):
                del table[key]
            lines = tomlkit.dumps(document).split("\n")
            return "\n".join(line for line in lines if marker not in line)
    # Dotted keys are split over several tomlkit tables, which are removed one at a time.
    while table is not None:
        del _find_table(document, table_path[:-1])[table_path[-1]]
        document = tomlkit.parse(tomlkit.dumps(document))
        table = _find_table(document, table_path)
    return tomlkit.dumps(document)


def _find_table(document: tomlkit.TOMLDocument, table_path: Sequence[str]) -> Any:
    table: Any = document
    for name in table_path:
        if name not in table:
            return None
        table = table[name]
    return table


def _add_table(text: str, table_path: Sequence[str], values: Mapping[str, Any]) -> str:
    """Append a new section, or extend the parent if it is an inline table, which TOML seals."""
    section = f"[{tomlkit.key(table_path).as_string()}]\n{tomlkit.dumps(values)}"
    appended = f"{text.rstrip()}\n\n{section}".lstrip("\n")
    try:
        tomllib.loads(appended)
    except tomllib.TOMLDecodeError:
        table = tomlkit.inline_table()
        table.update(values)
        return update_table(text, table_path[:-1], {table_path[-1]: table})
    return appended
