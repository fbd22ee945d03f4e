"""Builds a policy's folder into an image."""

import json
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import docker

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building import builder
from kinitro.host.building.contents import is_build_output
from kinitro.host.families.staging import File, Files, digest, read_folder
from kinitro.host.policies.project import TEMPLATE, PolicyProject, kit_files, requirements_of

_COPY_LOCAL = b"# kinitro: copy local packages"
_COPY_EDITABLE = b"# kinitro: copy editable packages"


def build_context(project: PolicyProject) -> Files:
    """The folder's files and the kit. The template's Dockerfile serves if it has none."""
    if project.file.name != "policy.py":
        raise UsageError(f"an image serves policy.py, so rename {project.file.name}")
    template = read_folder(TEMPLATE)
    defaults = {name: template[name] for name in ("Dockerfile", "requirements.txt")}
    requirements = requirements_of(project.folder)
    own = _sources(project.folder.resolve(), requirements.packages)
    files = defaults | {k: v for k, v in own.items() if not k.startswith("kinitro/")} | kit_files()
    places: dict[Path, str] = {}
    for path in dict.fromkeys(local.path for local in requirements.local):
        places[path] = _add_local(files, path, project.folder.resolve(), len(places))
    for_uv = requirements.for_uv(lambda local: PurePosixPath("/app", places[local.path]).as_uri())
    files |= {f"kinitro/install/{name}": File(text.encode()) for name, text in for_uv.items()}
    local = [_copy(place, place) for place in places.values() if _has(files, place)]
    editable = [
        _copy(f"/app/{places[each.path]}", places[each.path], "--from=packages ")
        for each in requirements.local
        if each.editable
    ]
    dockerfile = files["Dockerfile"].content
    for marker, lines in ((_COPY_LOCAL, local), (_COPY_EDITABLE, editable)):
        dockerfile = dockerfile.replace(marker, b"\n".join([marker, *lines]))
    return files | {"Dockerfile": File(dockerfile)}


def _sources(folder: Path, packages: list[Path]) -> dict[str, File]:
    """Read a folder without setuptools' output, which it would install in place of newer code."""
    return {
        name: file
        for name, file in read_folder(folder).items()
        if not is_build_output(folder / name, packages)
    }


def _add_local(files: dict[str, File], path: Path, folder: Path, index: int) -> str:
    """Return where a path is in the context, adding it if it is hidden or outside `folder`."""
    if path.is_relative_to(folder) and _has(files, place := path.relative_to(folder).as_posix()):
        return place
    place = f"kinitro/local/{index}/{path.name}"
    if path.is_dir():
        files |= {f"{place}/{name}": file for name, file in _sources(path, [path]).items()}
    elif path.exists():  # One that is absent may be for another platform. uv will say if not.
        try:
            files[place] = File(path.read_bytes())
        except OSError as error:
            raise KinitroError(f"cannot read {path}: {error.strerror}") from error
    return place


def _has(files: Files, place: str) -> bool:
    return any(PurePosixPath(name).is_relative_to(place) for name in files)


def _copy(source: str, place: str, flags: str = "") -> bytes:
    paths = [re.sub(r"""([$'"\\])""", r"\\\1", path) for path in (source, f"/app/{place}")]
    return f"COPY {flags}{json.dumps(paths, ensure_ascii=False)}".encode()


def build_image(
    project: PolicyProject, engine: docker.DockerClient, options: builder.BuildOptions
) -> str:
    """Gives its tag, which follows from the content."""
    context = build_context(project)
    name = re.sub(r"[^a-z0-9]+", "-", project.folder.resolve().name.lower()).strip("-")
    tag = f"kinitro-policy/{name or 'policy'}:{digest(context)[:16]}"
    requirements = requirements_of(project.folder)
    try:
        builder.build(engine, context, tag, replace(options, variables=requirements.variables))
    except KinitroError as error:
        names_files = requirements.local or len(requirements.listings) > 1
        if names_files and _COPY_LOCAL not in context["Dockerfile"].content:
            raise KinitroError(
                f"{error}\nrequirements.txt names other files. If your Dockerfile does not copy "
                "them before it installs, delete it: the template's is then used, which does."
            ) from error
        raise
    return tag
