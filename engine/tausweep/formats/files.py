"""This module opens another harness's results file, and finds which edition wrote it."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from tausweep.errors import UsageError
from tausweep.formats.registry import Results, ResultsFormat, editions, format_of
from tausweep.text import explain_bad_json
from tausweep.world.domain import Domain

MAX_BYTES = 512 << 20
_AGAIN = "copy it again, or import it once its run has ended"


def read_results(file: Path, domain: Domain | None) -> tuple[Results, ResultsFormat]:
    parsed = _parse(file, _unpacked(file))
    formats = {edition: found for edition in editions() if (found := format_of(edition))}
    for edition, candidate in formats.items():
        named = domain if domain and domain.rules.edition == edition else None
        try:
            results = candidate.read(parsed, file.name, named)
        except UsageError as error:
            raise UsageError(f"{file} cannot be imported: {error}") from None
        if results is None:
            continue
        if domain and results.domain.name != domain.name:
            other = "domain" if named else "edition and domain"
            raise UsageError(
                f"{file} is of another {other}: it holds {candidate.name} results for "
                f"{results.domain.name}, not {domain.name}. Give --domain {results.domain.name}."
            )
        return results, candidate
    known = " or ".join(each.name for each in formats.values())
    what = "holds no episodes" if parsed == [] else "is JSON, but not a results file"
    raise UsageError(f"{file} {what}: give the results of a run of {known}.")


def _unpacked(file: Path) -> bytes:
    try:
        with file.open("rb") as raw:
            packed = raw.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=raw) if packed else raw).read(MAX_BYTES + 1)
    except EOFError:
        raise UsageError(f"{file} is cut short (its gzip data ends early): {_AGAIN}.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{file} is damaged (gzip: {error}): {_AGAIN}.") from None
    except OSError as error:
        raise UsageError(
            f"{file} cannot be read ({error.strerror}): give a results file, .json or .json.gz."
        ) from None
    if len(content) > MAX_BYTES:
        raise UsageError(
            f"{file} is too large, at over {MAX_BYTES >> 20} MiB of JSON: split it by task."
        )
    return content


def _parse(file: Path, content: bytes) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise UsageError(_not_json(file, error)) from None
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise UsageError(f"{file} is cut short (within a character): {_AGAIN}.") from None
        raise UsageError(
            f"{file} is not UTF-8 text, so it is not a results file: if it was one, save it as "
            "UTF-8."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(
            f"{file} is not a results file: it nests too deeply, or holds too long a number."
        ) from None


def _not_json(file: Path, error: json.JSONDecodeError) -> str:
    text, place = error.doc.lstrip(), f"line {error.lineno}, column {error.colno}"
    if not text:
        return f"{file} is empty: {_AGAIN}."
    if text[0] not in "[{":
        return f"{file} is not JSON, so it is not a results file: give the run's .json file."
    if error.msg == "Extra data":
        return f"{file} is not a results file: it goes on after its first JSON value, at {place}."
    return f"{file}, {place}: {explain_bad_json(error)}."
