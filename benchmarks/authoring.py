"""What an environment author waits for: each family's builds and checks."""

import os
import secrets
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.harness import command_cost, has_docker, report_cost, report_growth
from benchmarks.interfaces import ENV_IDS
from kinitro.host.building import engine
from kinitro.host.building.images import repository
from kinitro.host.families.catalog import Catalog

_ASSET_MEGABYTES = (10, 100)


def _builds(env_id: str, scratch: Path) -> None:
    print(env_id)
    folder = Catalog().family(env_id).folder
    assert folder is not None
    # Under a name of its own, so that only this benchmark's images are removed.
    copy = Path(shutil.copytree(folder, scratch / f"timed-{secrets.token_hex(4)}"))
    build = f"env build {copy}"
    report_cost("env build, from nothing", f"{build} --no-cache")
    report_cost("env build, unchanged", build)
    with (copy / "env.py").open("a") as source:
        source.write("# Edited.\n")
    report_cost("env build, after a code edit", build, at_most=10)
    for megabytes in _ASSET_MEGABYTES:
        # In pieces, since a command's peak memory starts from that of this process.
        with (copy / "asset.bin").open("wb") as asset:
            asset.writelines(os.urandom(10**6) for _ in range(megabytes))
        report_cost(f"env build, with a new {megabytes} MB asset", build)
    with closing(engine.connect()) as client:
        for image in client.images.list(repository(copy.name)):
            image.remove(force=True)


def _checks(env_id: str, runtime: str) -> None:
    print(f"{env_id}, {runtime}")
    command_cost("env", "info", env_id, "--runtime", runtime)  # Builds what is absent.
    check = f"env check {env_id} --runtime {runtime}"
    report_growth("env check", lambda size: f"{check} --episodes {size}")


def main() -> None:
    containers = has_docker()
    for env_id in sys.argv[1:] or ENV_IDS:
        _checks(env_id, "process")
        if containers:
            _checks(env_id, "docker")
            with tempfile.TemporaryDirectory() as scratch:
                _builds(env_id, Path(scratch))


if __name__ == "__main__":
    main()
