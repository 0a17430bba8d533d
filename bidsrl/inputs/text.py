"""Users' text files."""

import json
from pathlib import Path
from typing import Any

from bidsrl.core.problems import Exit, refusal


def read_text(file: Path, largest_mb: int = 200) -> str:
    try:
        if file.stat().st_size > largest_mb * 2**20:
            raise refusal(f"It is over {largest_mb} MB.", "Check that it is the right file.", file)
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise refusal("It is not UTF-8 text.", "Save it as UTF-8.", file, row) from None
    except OSError as error:
        remedy = "Check the path and its permissions; in a DataLad dataset, get its content."
        raise refusal(f"It cannot be read: {error.strerror}.", remedy, file, code=Exit.MISSING_INPUT) from None


def read_json(file: Path) -> dict[str, Any]:
    text = read_text(file, largest_mb=20)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise refusal(f"It is not valid JSON: {error}.", "Correct it.", file, getattr(error, "lineno", None)) from None
    if not isinstance(content, dict):
        raise refusal("It is not a JSON object.", 'Write it like {"key": "value"}.', file)
    return content
