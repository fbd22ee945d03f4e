"""Which families there are, and where."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError, model_validator

import kinitro
from kinitro.errors import KinitroError, UsageError, first_problem, nearest, one_line
from kinitro.host.families.sources import imports_worker
from kinitro.metadata import HandWrittenMetadata, Metadata, MetadataFile, read_json_file

PACKAGE = Path(kinitro.__file__).parent
BUNDLE = PACKAGE / "_bundle" if (PACKAGE / "_bundle").is_dir() else PACKAGE.parent
"""Holds the built-in families: inside an installed wheel, or at the root of a checkout."""

FAMILY_FILES = ("Dockerfile", "env.py", "metadata.json", "requirements.txt")
GOLDEN_FILE = "golden.json"
FAMILY_NAME = re.compile(r"_?[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
NAME_RULE = "up to 100 ASCII letters, digits, '-', '_' and '.'"
MAX_REGISTRY_ENTRIES = 10_000
_Registry = RootModel[Annotated[dict[str, Any], Field(max_length=MAX_REGISTRY_ENTRIES)]]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    folder: Path | None = None
    image: str | None = Field(default=None, pattern=r"^\S+$")

    @model_validator(mode="before")
    @classmethod
    def _an_object(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError('expected {"image": ...} or {"folder": ...}')
        return given

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if self.folder is None and self.image is None:
            raise ValueError('give "folder", "image" or both')
        return self


@dataclass(frozen=True)
class Family:
    name: str
    folder: Path | None = None
    image: str | None = None
    problem: str | None = None
    """Why its entry in a registry cannot be used."""
    namesake: Path | None = None
    """For one that running workers serve: the folder here of the family with its name."""

    @cached_property
    def metadata(self) -> Metadata | None:
        """None if there is no folder: a worker of the family then has the facts."""
        if self.problem:
            raise KinitroError(self.problem)
        if not FAMILY_NAME.fullmatch(self.name):
            raise KinitroError(f"{self.name[:120]!r} cannot name a family: use {NAME_RULE}")
        if self.folder is None:
            return None
        if not os.path.isdir(self.folder):  # noqa: PTH112 (Path's raises if a name is too long)
            raise KinitroError(one_line(f"{self.name}: there is no folder {self.folder}"))
        if missing := [name for name in FAMILY_FILES if not (self.folder / name).is_file()]:
            raise KinitroError(f"{self.folder} lacks {', '.join(missing)}")
        model = HandWrittenMetadata if self.hand_written else MetadataFile
        return Metadata(**dict(read_json_file(self.folder / "metadata.json", model)))

    @cached_property
    def hand_written(self) -> bool:
        """Whether its folder owes nothing to `kinitro.worker`, and so has its own loop."""
        return self.folder is not None and not imports_worker(self.folder)

    @property
    def golden_file(self) -> Path | None:
        """Where its golden trajectories belong, whether or not it keeps any."""
        folder = self.folder or self.namesake
        return folder / GOLDEN_FILE if folder else None

    @property
    def env_ids(self) -> list[str]:
        """Empty if only a running worker can tell."""
        return [f"{self.name}/{task}" for task in self.metadata.tasks] if self.metadata else []


class Catalog:
    """The built-in families, and over them those of the project in the working folder."""

    def __init__(
        self, served: Iterable[str] = (), folders: Iterable[str] = (), project: bool = True
    ) -> None:
        """Find families: also those of running workers (`served`), and those kept in `folders`.

        Without `project`, the working folder is not read.
        """
        self.families: dict[str, Family] = {}
        self.problems: list[str] = []
        """Registries that could not be read. Folders are still found."""
        roots = [BUNDLE, Path.cwd()] if project else [BUNDLE]
        for root in dict.fromkeys(map(Path.resolve, roots)):
            for folder in sorted(root.glob("environments/[!._]*")):
                if any((folder / name).exists() for name in FAMILY_FILES):
                    self.families[folder.name] = Family(folder.name, folder)
            if (root / "registry.json").exists():
                self._read_registry(root / "registry.json")
        self.families |= {family.name: family for family in map(self.family, folders)}
        for name in dict.fromkeys(served):
            here = self.families.get(name)
            self.families[name] = Family(name, namesake=here.folder if here else None)

    def family(self, name: str) -> Family:
        """By its name, by one of its ids, or by the path of its folder."""
        if name in self.families:
            return self.families[name]
        if any((Path(name) / file).is_file() for file in FAMILY_FILES):
            folder = Path(name).resolve()
            return Family(folder.name, folder)
        family, _, task = name.partition("/")
        if task and family in self.families:
            return self.families[family]
        raise UsageError(" ".join([f"unknown environment {name!r}.", *self._hints(name)]))

    def select(self, patterns: str | Iterable[str]) -> dict[Family, list[str]]:
        """Sort ids, family names, folders and globs by family, as globs over that family's ids."""
        chosen: dict[Family, list[str]] = {}
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            family_glob, _, task_glob = pattern.partition("/")
            names = [name for name in self.families if fnmatch.fnmatchcase(name, family_glob)]
            if not names:
                family = self.family(pattern)
                chosen.setdefault(family, []).append(f"{family.name}/*")
                continue
            wanted = {self.families[name]: f"{name}/{task_glob or '*'}" for name in sorted(names)}
            if len(wanted) > 1:
                wanted = {
                    family: glob
                    for family, glob in wanted.items()
                    if not family.env_ids or fnmatch.filter(family.env_ids, glob)
                }
            if not wanted:
                raise UsageError(f"no environment matches {pattern!r}; see `kinitro env list`")
            for family, glob in wanted.items():
                chosen.setdefault(family, []).append(glob)
        if not chosen:
            raise UsageError("no environment was given")
        if len({family.name for family in chosen}) < len(chosen):
            raise UsageError("two of those folders have the same name, so their ids would clash")
        for family, globs in chosen.items():
            if family.env_ids:
                match_ids(globs, family.env_ids)
        return chosen

    def _hints(self, name: str) -> list[str]:
        known = set(self.families)
        for family in self.families.values():
            try:
                known.update(family.env_ids)
            except KinitroError:
                continue  # Reported when that family is asked for.
        return [nearest(name, known), *(f"Also: {problem}" for problem in self.problems)]

    def _read_registry(self, path: Path) -> None:
        try:
            entries = read_json_file(path, _Registry).root
        except KinitroError as error:
            self.problems.append(str(error))
            return
        for name, fields in entries.items():
            try:
                entry = _Entry.model_validate(fields)
            except ValidationError as error:
                problem = f"{path}: {one_line(name)}: {first_problem(error)}"
                self.families[name] = Family(name, problem=problem)
                continue
            found = path.parent / "environments" / name
            folder = path.parent / entry.folder if entry.folder else found
            has_folder = entry.folder is not None or (
                FAMILY_NAME.fullmatch(name) and found.is_dir()
            )
            self.families[name] = Family(name, folder if has_folder else None, entry.image)


def match_ids(globs: Sequence[str], env_ids: Sequence[str]) -> list[str]:
    """The ids that match, each once, in the order asked for."""
    matched: list[str] = []
    for glob in globs:
        found = [env_id for env_id in env_ids if fnmatch.fnmatchcase(env_id, glob)]
        if not found:
            raise UsageError(f"unknown environment {glob!r}. {nearest(glob, env_ids)}")
        matched += found
    return list(dict.fromkeys(matched))
