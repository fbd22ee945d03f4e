"""Checks of the machine that the host runs on."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from docker.errors import ImageNotFound
from uv import find_uv_bin

from kinitro.errors import KinitroError
from kinitro.host.building import engine
from kinitro.host.building.packages import uv_environment
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes.base import available_cores
from kinitro.host.settings import Settings

_GIGABYTE = 10**9
_ROOM_FOR_A_FAMILY = 2 * _GIGABYTE


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warn", "fail"]
    """`warn` rules out only something optional, such as the docker runtime."""
    message: str


def examine() -> list[Finding]:
    checks: list[Callable[[], Iterator[Finding]]] = [_machine, _cache, _index, _families, _docker]
    return [finding for check in checks for finding in check()]


def _machine() -> Iterator[Finding]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / _GIGABYTE
    yield Finding(
        "machine",
        "ok" if platform.system() == "Linux" else "warn",
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"{available_cores()} cores, {memory:.0f} GB"
        + ("" if platform.system() == "Linux" else "; only Linux is tested"),
    )


def _cache() -> Iterator[Finding]:
    folder = Settings().cache_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        yield Finding("cache", "fail", f"{folder}: {error.strerror}; set KINITRO_CACHE_DIR")
        return
    free = shutil.disk_usage(folder).free
    enough = free > _ROOM_FOR_A_FAMILY
    advice = "" if enough else "; a family needs about 2 GB"
    yield Finding(
        "cache", "ok" if enough else "warn", f"{folder}, {free / _GIGABYTE:.0f} GB free{advice}"
    )


def _index() -> Iterator[Finding]:
    done = subprocess.run(
        [find_uv_bin(), "pip", "compile", "--quiet", "--no-cache", "--no-deps", "-"],
        input="h11",
        env=uv_environment() | {"UV_HTTP_TIMEOUT": "10", "UV_HTTP_RETRIES": "0"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        advice = "only families installed already will run. Check PIP_INDEX_URL and SSL_CERT_FILE"
        yield Finding("packages", "warn", f"the package index cannot be reached: {advice}")
    else:
        yield Finding("packages", "ok", "the package index answers")


def _families() -> Iterator[Finding]:
    catalog = Catalog()
    for problem in catalog.problems:
        yield Finding("registry", "fail", problem)
    for name, family in catalog.families.items():
        try:
            yield Finding(name, "ok", str(family.folder if family.metadata else family.image))
        except KinitroError as error:
            yield Finding(name, "fail", str(error))


def _docker() -> Iterator[Finding]:
    try:
        client = engine.connect()
        with engine.explained("ask the Docker engine about itself"):
            facts = client.info()
    except KinitroError as error:
        yield Finding("docker", "warn", str(error))
        return
    yield Finding("docker", "ok", f"engine {facts['ServerVersion']}")
    if not (facts.get("MemoryLimit") and facts.get("PidsLimit")):
        yield Finding("limits", "warn", "this engine cannot limit memory or processes")
    if base := Settings().base_image:
        try:
            client.images.get(base)
            yield Finding("base image", "ok", base)
        except ImageNotFound:
            yield Finding("base image", "warn", f"{base} is not here, so builds will pull it")
