"""Users' text files."""

from pathlib import Path

from bidsrl.core.problems import Exit, refusal

LARGEST_MB = 200


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > LARGEST_MB * 2**20:
            raise refusal(f"It is over {LARGEST_MB} MB.", "Check that it is the right file.", file)
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise refusal("It is not UTF-8 text.", "Save it as UTF-8.", file, row) from None
    except OSError as error:
        cause = f"It cannot be read: {error.strerror}."
        raise refusal(cause, "Check the path and its permissions.", file, code=Exit.MISSING_INPUT) from None
