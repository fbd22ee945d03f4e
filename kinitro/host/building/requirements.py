"""Reads requirements files as pip does, and writes them again for uv.

Both a virtual environment and an image are installed from the result, so they agree. It also
lists every local file that the requirements stand for.
"""

import codecs
import getopt
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kinitro.errors import KinitroError, one_line

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
    "-C": "--config-settings",
}
_LONG_OPTIONS = [
    *(f"{name[2:]}=" for name in _SHORT_OPTIONS.values()),
    *("extra-index-url=", "trusted-host=", "no-binary=", "only-binary=", "use-feature=", "hash="),
    *("no-index", "pre", "prefer-binary", "require-hashes"),
]
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_URL = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_REQUIREMENT = re.compile(
    r"(?P<name>[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*(?=file:|[./]))?"
    r"(?P<place>.*?)(?P<extras>\[[^]]*\])?\s*(?P<marker>;.*)?"
)
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class LocalPath:
    """A line that names a package, a folder of wheels or an index on this machine."""

    path: Path
    option: str = ""
    """Such as `--editable`. A plain requirement has none."""
    before: str = ""
    after: str = ""

    @property
    def editable(self) -> bool:
        return self.option == "--editable"

    @property
    def is_package(self) -> bool:
        return self.editable or not self.option

    def value(self, url: str) -> str:
        return f"{self.before}{url}{self.after}"


@dataclass
class Requirements:
    """Requirements files with all that they include. Relative packages start from `folder`."""

    folder: Path
    listings: list[Path] = field(default_factory=list)
    lines: list[str | LocalPath] = field(default_factory=list)
    constraints: list[str | LocalPath] = field(default_factory=list)
    index: str | LocalPath | None = None
    """The last `--index-url` line, which is the one that counts."""
    prereleases: bool = False
    trusted_hosts: list[str] = field(default_factory=list)
    build_settings: dict[str, str] = field(default_factory=dict)

    @property
    def _every_line(self) -> list[str | LocalPath]:
        return [*filter(None, [self.index]), *self.lines, *self.constraints]

    @property
    def local(self) -> list[LocalPath]:
        return [line for line in self._every_line if isinstance(line, LocalPath)]

    @property
    def packages(self) -> list[Path]:
        """The folders that are built and installed."""
        return [each.path for each in self.local if each.is_package and each.path.is_dir()]

    @property
    def variables(self) -> dict[str, str]:
        """Those that uv will put in for `${NAME}`. They may be secrets, so no file has them."""
        text = "\n".join(line for line in self._every_line if isinstance(line, str))
        return {name: os.environ[name] for name in _VARIABLE.findall(text) if name in os.environ}

    def for_uv(self, locate: Callable[[LocalPath], str]) -> dict[str, str]:
        """Return the text of uv's three files, by name. `locate` gives each local path's URL."""

        def text(lines: list[str | LocalPath]) -> str:
            written = (
                line if isinstance(line, str) else f"{line.option} {line.value(locate(line))}"
                for line in lines
            )
            return "".join(f"{line.strip()}\n" for line in written)

        # pip reads no `tool.uv.sources`, and what those name would be outside our cache's key.
        settings = ["no-sources = true"]
        if self.prereleases:
            settings.append('prerelease = "allow"')
        if self.trusted_hosts:
            settings.append(f"allow-insecure-host = {json.dumps(self.trusted_hosts)}")
        for key, value in self.build_settings.items():
            settings.append(f"config-settings.{json.dumps(key)} = {json.dumps(value)}")
        return {
            "requirements.txt": text([*filter(None, [self.index]), *self.lines]),
            "constraints.txt": text(self.constraints),
            "uv.toml": "\n".join(settings) + "\n",
        }

    def read(self, listing: Path, constraint: bool = False, within: Sequence[Path] = ()) -> None:
        """Add a file's lines. `within` holds the files that include it."""
        if listing.resolve() in within:
            raise KinitroError(f"{listing} includes itself")
        self.listings.append(listing)
        for number, line in _logical_lines(listing):
            try:
                self._add(line, listing, constraint, [*within, listing.resolve()])
            except (getopt.GetoptError, ValueError) as error:
                raise KinitroError(f"{listing}, line {number}: {one_line(str(error))}") from None

    def _add(self, line: str, listing: Path, constraint: bool, within: Sequence[Path]) -> None:
        requirement, *rest = re.split(r"(?:^|\s+)(?=-)", line, maxsplit=1)
        short = "".join(f"{name[1]}:" for name in _SHORT_OPTIONS)
        given, _ = getopt.gnu_getopt(shlex.split("".join(rest)), short, _LONG_OPTIONS)
        options = [(_SHORT_OPTIONS.get(name, name), value) for name, value in given]
        lines = self.constraints if constraint else self.lines
        if requirement:
            hashes = "".join(f" --hash={value}" for name, value in options if name == "--hash")
            lines.append(self._package(requirement, "", hashes))
        for name, value in options:
            match name:
                case "--requirement" | "--constraint" if path := _path(value, listing.parent):
                    self.read(path, name == "--constraint", within)
                case "--editable":
                    lines.append(self._package(value, name, ""))
                case "--index-url":
                    self.index = self._source(name, value, self.folder)
                case "--extra-index-url":
                    self.lines.append(self._source(name, value, self.folder))
                case "--find-links":
                    beside = _path(value, listing.parent)
                    start = listing.parent if beside and beside.exists() else self.folder
                    self.lines.append(self._source(name, value, start))
                case "--pre":
                    self.prereleases = True
                case "--trusted-host":
                    self.trusted_hosts.append(_expanded(value))
                case "--config-settings":
                    key, _, setting = value.partition("=")
                    self.build_settings[key] = setting
                case "--hash" | "--prefer-binary" | "--use-feature":
                    pass  # A hash went with its package; the others only tune pip.
                case _:
                    self.lines.append(f"{name} {value}")

    @staticmethod
    def _source(option: str, value: str, start: Path) -> str | LocalPath:
        return LocalPath(path, option) if (path := _path(value, start)) else f"{option} {value}"

    def _package(self, text: str, option: str, hashes: str) -> str | LocalPath:
        parts = _REQUIREMENT.fullmatch(_expanded(text))
        assert parts is not None
        place = parts["place"]
        like_a_path = option or place.startswith(".") or "/" in place or place.endswith(_ARCHIVES)
        remote = "://" in place and not place.startswith("file:")
        local = not remote and (like_a_path or place.startswith("file:"))
        if not local or (path := _path(place, self.folder)) is None:
            return f"{option} {text}{hashes}"
        fragment = urlsplit(place).fragment if place.startswith("file:") else ""
        after = (f"#{fragment}" if fragment else "") + (parts["extras"] or "")
        after += f" {parts['marker']}" if parts["marker"] else ""
        return LocalPath(path, option, parts["name"] or "", after + hashes)


def read_requirements(listings: Sequence[Path]) -> Requirements:
    """Read files as `pip install -r` would in the first one's folder."""
    requirements = Requirements(listings[0].absolute().parent)
    for listing in listings:
        requirements.read(listing.absolute())
    return requirements


def _logical_lines(listing: Path) -> Iterator[tuple[int, str]]:
    """Yield lines with their numbers, joined where they end in a backslash, less comments."""
    try:
        data = listing.read_bytes()
        lines = data.decode(_encoding(data), errors="replace").splitlines()
    except OSError as error:
        raise KinitroError(f"cannot read {listing}: {error.strerror}") from error
    except LookupError as error:
        raise KinitroError(f"cannot read {listing}: {error}") from error
    joined = ""
    for number, line in enumerate([*lines, ""], 1):
        comment = line.lstrip().startswith("#")
        joined += "" if comment else line.removesuffix("\\")
        if comment or not line.endswith("\\"):
            if text := re.sub(r"(^|\s)#.*", "", joined).strip():
                yield number, text
            joined = ""


def _encoding(data: bytes) -> str:
    """Follow pip: a byte order mark, or else a `coding:` comment in the first two lines."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declared = re.match(rb"(?:.*\n)??#.*?coding[:=]\s*([-\w.]+)", data)
    return (
        declared[1].decode() if declared and not data.startswith(codecs.BOM_UTF8) else "utf-8-sig"
    )


def _expanded(text: str) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1]) or found[0], text)


def _path(place: str, start: Path) -> Path | None:
    """Return the file that a path or a `file:` URL names, or None for any other URL."""
    place = _expanded(place)
    if place.startswith("file:"):
        place = unquote(urlsplit(place).path)
    elif _URL.match(place):
        return None
    path = start / Path(place).expanduser()
    return path.parent.resolve() / path.name if path.name != ".." else path.resolve()
