"""The knowledge base as the shell's folder.

A writable folder exists only while a command runs. Between commands it is the text of its
changes, which the journal keeps, so a resumed or forked episode finds it as it was left.
"""

import atexit
import io
import json
import re
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from tausweep_domains.tau3.banking.retrieval.documents import KnowledgeBase

MOST_CHANGES = 2 << 20

Entry = list[str]
"""A tar member's type, mode, link target and content. Bytes are held as Latin-1, for JSON."""


@cache
def _files(base: KnowledgeBase) -> dict[str, bytes]:
    named = {re.sub(r"[^\w.-]", "_", each.id) + ".md": each for each in base.documents}
    files = {name: f"# {each.title}\n\n{each.content}" for name, each in named.items()}
    files["INDEX.md"] = (
        f"# Knowledge Base Index\n\n**Total documents:** {len(base.documents)}\n\n## Documents\n\n"
    ) + "".join(f"- **{name}** - {each.title}\n" for name, each in named.items())
    return {name: text.encode() for name, text in files.items()}


@cache
def read_only_folder(base: KnowledgeBase) -> str:
    """All of a process's episodes share it. The sandbox's user, who may not be us, can read it."""
    folder = tempfile.mkdtemp(prefix="tausweep-knowledge-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, content in _files(base).items():
        file = Path(folder, name)
        file.write_bytes(content)
        file.chmod(0o644)
    Path(folder).chmod(0o755)
    return folder


@cache
def _entries(base: KnowledgeBase) -> dict[str, Entry]:
    files = _files(base).items()
    return {f"./{name}": ["0", "644", "", content.decode("latin-1")] for name, content in files}


def to_archive(base: KnowledgeBase, changes: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, entry in sorted((_entries(base) | json.loads(changes or "{}")).items()):
            if entry:
                kind, mode, target, content = entry
                member = tarfile.TarInfo(name)
                member.type, member.mode = kind.encode("latin-1"), int(mode, 8)
                member.linkname, member.size = target, len(content)
                archive.addfile(member, io.BytesIO(content.encode("latin-1")))
    return packed.getvalue()


def changes_in(base: KnowledgeBase, packed: bytes) -> str | None:
    """None if they are too large or unreadable. The archive is never unpacked on this side."""
    found: dict[str, Entry] = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
            for member in archive:
                start, size = member.offset_data, member.size if member.isreg() else 0
                if not 0 <= size <= archive.offset - start:
                    return None
                content = packed[start : start + size].decode("latin-1")
                kind, mode = member.type.decode("latin-1"), f"{member.mode & 0o777:o}"
                found[member.name] = [kind, mode, member.linkname, content]
    except (tarfile.TarError, ValueError, OverflowError, RecursionError):
        return None
    found.pop(".", None)
    first = _entries(base)
    changed = {
        name: found.get(name) for name in first | found if first.get(name) != found.get(name)
    }
    text = json.dumps(changed, sort_keys=True) if changed else ""
    return text if len(text) <= MOST_CHANGES else None
