"""The checks that only read a family's folder."""

import ast
import re
from collections.abc import Callable
from pathlib import Path

from kinitro.errors import KinitroError
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import platform_files, read_folder
from kinitro.worker.checks.outcome import Failed, NotApplicable

_COMMENT = re.compile(r"(^|\s)#.*")
_NESTED = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_PINNED = re.compile(
    r"[\w.-]+\s*(\[[^]]*\])?\s*===?\s*[\w.!+-]+(\s|;|$)"  # One version.
    r"|.*(@[0-9a-f]{40}\b|#sha256=)"  # One commit, or one archive.
    r"|\.{1,2}/|[^:]*\.whl$"  # A file of the family's own.
    r"|-(?!e\b|-editable\b)"  # An option of the installer.
)
_SMALLEST_TELLING_FILE = 200


def files_are_valid(family: Family) -> str:
    folder = _folder(family)
    try:
        metadata = family.metadata
        files = read_folder(folder)
    except KinitroError as error:
        raise Failed(f"{error}. Compare it with the template: `kinitro env new`") from error
    assert metadata is not None
    if not metadata.tasks and not family.hand_written:
        raise Failed(f'{folder / "metadata.json"} names no task. List them under "tasks"')
    for name in sorted(name for name in files if name.endswith(".py")):
        try:
            ast.parse(files[name].content)
        except SyntaxError as error:
            # A family on a later Python may use syntax that this one does not know.
            if metadata.python.startswith(">=3.11"):
                raise Failed(f"{folder / name}, line {error.lineno}: {error.msg}") from error
    if not re.search(rb"(?im)^\W*FROM\s", files["Dockerfile"].content):
        raise Failed(f"{folder / 'Dockerfile'} has no FROM line. Start from the template's")
    return f"{len(files)} files, and metadata.json is valid"


def requirements_are_pinned(family: Family) -> str:
    lines = _requirements(_folder(family) / "requirements.txt", set())
    if loose := [line for line in lines if not _PINNED.match(line)]:
        raise Failed(
            f"requirements.txt does not pin {', '.join(loose[:5])}, so a rebuild may change "
            f"scores. Name the packages in requirements.in and run `kinitro env lock {family.name}`"
        )
    return f"{len(lines)} requirements, all pinned"


def platform_is_not_copied(family: Family) -> str:
    ours = {
        file.content
        for file in platform_files("worker", "render").values()
        if len(file.content) > _SMALLEST_TELLING_FILE
    }
    copies = [
        name
        for name, file in sorted(read_folder(_folder(family)).items())
        if name.startswith("kinitro/")
        or Path(name).name == "rl_interface.py"
        or (name.endswith(".py") and file.content.replace(b"\r\n", b"\n") in ours)
    ]
    if copies:
        raise Failed(
            f"{copies[0]} is a copy of the platform's, and will go stale. "
            "Delete it and import from `kinitro`, which the loader supplies"
        )
    return "nothing of the platform is in the folder"


FOLDER_CHECKS: dict[str, Callable[[Family], str]] = {
    "files": files_are_valid,
    "pins": requirements_are_pinned,
    "no-platform-copy": platform_is_not_copied,
}


def _folder(family: Family) -> Path:
    if family.problem:
        raise Failed(family.problem)
    if family.folder is None:
        raise NotApplicable("its folder is not here")
    return family.folder


def _requirements(path: Path, seen: set[Path]) -> list[str]:
    if path.resolve() in seen:
        return []
    seen.add(path.resolve())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Failed(f"cannot read {path} as UTF-8: {error}") from error
    lines = []
    for line in text.replace("\\\n", " ").splitlines():
        line = _COMMENT.sub("", line).strip()
        if nested := _NESTED.fullmatch(line):
            lines += _requirements(path.parent / nested[1], seen)
        elif line:
            lines.append(line)
    return lines
