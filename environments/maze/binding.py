"""Ties a spec to the installed simulator and controller. As a script, it prints a bound spec."""

import argparse
import hashlib
import json
from collections.abc import Mapping, Sized
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from bodies import BODIES
from gait import controller_sha256
from verifier import DIALECTS, MazeError, MazeSpec, parse_spec

MAX_SPEC_BYTES, MAX_SPEC_DEPTH = 1 << 20, 32
_TOO_LARGE = f"spec: it is larger than {MAX_SPEC_BYTES >> 20} MiB"
_SIMULATOR = ("mujoco", "gymnasium", "gymnasium-robotics")


def installed_hashes(verifier: object) -> dict[str, str]:
    if not isinstance(verifier, str) or verifier not in BODIES:
        raise MazeError(f"spec: verifier must be {' or '.join(BODIES)}")
    return dict(_hashes(verifier))


@cache
def _hashes(verifier: str) -> dict[str, str]:
    versions = "".join(f"{name}=={version(name)}\n" for name in _SIMULATOR)
    model = BODIES[verifier].model_file.read_bytes()
    hashes = {"environment_sha256": hashlib.sha256(versions.encode() + model).hexdigest()}
    if DIALECTS[verifier].has_controller:
        hashes["controller_sha256"] = controller_sha256()
    return hashes


def bind(document: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with this installation's hashes in place of any that it had, and its own hash."""
    _check_limits(document)
    bound = {**document, **installed_hashes(document.get("verifier")), "spec_sha256": None}
    return bound | {"spec_sha256": parse_spec(bound).spec_sha256}


def runnable(document: Mapping[str, Any]) -> MazeSpec:
    """The spec, unless it is bound elsewhere. One with no hash at all is bound here."""
    _check_limits(document)
    installed = installed_hashes(document.get("verifier"))
    unbound = all(document.get(name) is None for name in (*installed, "spec_sha256"))
    spec = parse_spec(bind(document) if unbound else document)
    for name, here in installed.items():
        if (given := getattr(spec, name)) != here:
            what = "simulator" if name == "environment_sha256" else "controller"
            raise MazeError(
                f"spec: it is bound to another {what}: its {name} starts {given[:12]}, and the "
                f"installed one {here[:12]}. `kinitro env python maze -m binding FILE` rebinds it"
            )
    return spec


def _check_limits(document: Mapping[str, Any]) -> None:
    """A spec that comes in a call has no file, so its size is taken as the least it could have."""
    level: list[Any] = [document]
    size = 0
    for _ in range(MAX_SPEC_DEPTH + 1):
        size += sum(len(part) for part in level if isinstance(part, Sized))
        if size > MAX_SPEC_BYTES:
            raise MazeError(_TOO_LARGE)
        nests = [part for part in level if isinstance(part, Mapping | list | tuple)]
        if not nests:
            return
        level = [*chain(*nests), *chain(*(n.values() for n in nests if isinstance(n, Mapping)))]
    raise MazeError(f"spec: it is nested more than {MAX_SPEC_DEPTH} deep")


def read_spec(content: bytes) -> dict[str, Any]:
    """A JSON file that is a spec, or holds one under "spec"."""
    if len(content) > MAX_SPEC_BYTES:
        raise MazeError(_TOO_LARGE)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise MazeError(f"spec: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise MazeError(f"spec: it is not valid JSON: {error}") from None
    if isinstance(document, dict) and "verifier" not in document:
        document = document.get("spec", document)
    if not isinstance(document, dict):
        raise MazeError("spec: expected a JSON object")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name[:40]!r} is given twice")
        found[name] = value
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a spec with the installed hashes.")
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        print(json.dumps(bind(read_spec(path.read_bytes()))))
    except (MazeError, OSError) as error:
        parser.exit(2, f"{path.name}: {error}\n")
