"""Options that name a file or a folder. They travel by content, and a run keeps that content."""

import base64
import functools
import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

MAX_ATTACHMENT_BYTES = 128 << 20
MAX_FOLDER_FILES = 100_000
_TOO_LARGE = f"is larger than {MAX_ATTACHMENT_BYTES >> 20} MiB"
_TOO_MANY = f"has more than {MAX_FOLDER_FILES:,} files"

received: dict[str, bytes] = {}
"""The content that this process holds, by SHA-256."""


class Attachment(BaseModel):
    """The type of such an option, as in `houses: Attachment | None = None`.

    It is given as a path, as `{"name", "data"}` with base64 data, or as `{"name", "sha256"}` once
    the worker has been sent the content.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", title="file")

    name: str = Field(description="With no folders before it. A folder's ends in a slash.")
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]

    @model_validator(mode="before")
    @classmethod
    def _take_content(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            name, content = read_path(Path(given))
        elif isinstance(given, dict) and given.keys() == {"name", "data"}:
            name, content = given["name"], TypeAdapter(Base64Bytes).validate_python(given["data"])
        else:
            return given
        return {"name": name, "sha256": keep(content, received)}

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        if self.sha256 not in received:
            raise ValueError(f"the content of {self.sha256} has not been sent")
        if self.name.endswith("/"):
            _check_folder(self.sha256)
        return self

    def files(self) -> dict[str, bytes]:
        """The one file, or every file of the folder in sorted order, by name."""
        content = received[self.sha256]
        if not self.name.endswith("/"):
            return {self.name: content}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def keep(content: bytes, contents: dict[str, bytes]) -> str:
    """Add it to `contents` under its SHA-256, and give that."""
    digest = hashlib.sha256(content).hexdigest()
    contents[digest] = content
    return digest


@functools.lru_cache(maxsize=16)
def _check_folder(digest: str) -> None:
    """A caller's zip may be broken, or far larger unpacked. That is no fault of the simulator."""
    try:
        with zipfile.ZipFile(io.BytesIO(received[digest])) as archive:
            members = archive.infolist()
            if len(members) > MAX_FOLDER_FILES:
                raise ValueError(f"the folder {_TOO_MANY}")
            if sum(member.file_size for member in members) > MAX_ATTACHMENT_BYTES:
                raise ValueError(f"the folder {_TOO_LARGE}")
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} is damaged in the folder's zip")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"a name that ends in a slash needs a zip: {error}") from error


def read_path(path: Path) -> tuple[str, bytes]:
    """A file's name and bytes. A folder becomes a zip that depends only on what it holds."""
    path = path.expanduser()
    try:
        if not path.is_dir():
            return path.name, _read(path, MAX_ATTACHMENT_BYTES)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for member in _members(path):
                content = _read(path / member, MAX_ATTACHMENT_BYTES - packed.tell())
                archive.writestr(zipfile.ZipInfo(member), content)
        return f"{path.resolve().name}/", packed.getvalue()
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from error
    except OverflowError:
        raise ValueError(f"{path} {_TOO_LARGE}") from None


def _read(path: Path, room: int) -> bytes:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size <= room and len(content := file.read(room + 1)) <= room:
            return content
    raise OverflowError


def _members(folder: Path) -> list[str]:
    """Hidden files, such as a desktop leaves behind, are left out."""
    members: list[str] = []
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        within = Path(root).relative_to(folder)
        members += [(within / name).as_posix() for name in names if not name.startswith(".")]
        if len(members) > MAX_FOLDER_FILES:
            raise ValueError(f"{folder} {_TOO_MANY}")
    return sorted(members)


def digests_in(options: dict[str, Any] | None) -> set[str]:
    """The content that these options refer to."""
    return {str(each["sha256"]) for each in (options or {}).values() if _is_reference(each)}


def with_content(options: dict[str, Any], contents: Mapping[str, bytes]) -> dict[str, Any]:
    """`options` for a process that holds no content: each reference gives way to its data."""
    return options | {
        option: {"name": each["name"], "data": base64.b64encode(contents[each["sha256"]]).decode()}
        for option, each in options.items()
        if _is_reference(each)
    }


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and "sha256" in value
