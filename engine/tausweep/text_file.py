"""This module reads the text files that people write: sweeps, tasks, policies and the like."""

import io
import json
from pathlib import Path

from tausweep.errors import UsageError


def read_text(file: Path, what: str, most_bytes: int = 4 << 20) -> str:
    """Read a file in any Unicode encoding, with its line ends turned into newlines."""
    try:
        with file.open("rb") as stream:
            raw = stream.read(most_bytes + 1)
        if len(raw) > most_bytes:
            problem = f"is larger than {most_bytes // 1_000_000} MB: split it, or give another"
        else:
            return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except OSError as error:
        problem = f"cannot be read ({error.strerror}): check the path"
    except UnicodeDecodeError:
        problem = "is not UTF-8 text: save it as UTF-8"
    raise UsageError(f"The {what} {file} {problem}.")
