"""History rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

# Without the byte order mark, Excel reads UTF-8 names in the system's code page.
CSV_HEADER = "\ufeffkind,start,end,duration_s,room,speaker,corrected\r\n"
# Where a spreadsheet would start a formula, full-width forms included: at the start of a cell, or
# after a semicolon, at which locales with a decimal comma split an unquoted line.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def format_csv_rows(rows: Iterable[Mapping[str, Any]]) -> str:
    """Format rows of the `history` action as CSV lines, with times in the local time zone."""
    output = io.StringIO()
    csv.writer(output).writerows(
        (
            row["kind"],
            _format_time(row["start"]),
            _format_time(row["end"]),
            f"{row['end'] - row['start']:.1f}",
            _escape_formula(row["room"]),
            _escape_formula(row["speaker"] or ""),
            "true" if row["corrected"] else "false",
        )
        for row in rows
    )
    return output.getvalue()


def _format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s).astimezone().isoformat(timespec="milliseconds")


def _escape_formula(text: str) -> str:
    return _FORMULA_START.sub(r"\1'", text)
