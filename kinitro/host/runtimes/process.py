"""Workers as local processes, in a cached virtual environment for each family."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kinitro.host.building.venvs import ensure_venv
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.base import Launch, Runtime, RuntimeOptions, worker_variables
from kinitro.host.settings import Settings

_KEPT_LOG_BYTES = 64 << 10
_HOST_ONLY_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


@dataclass(frozen=True)
class Installation:
    """A staged context on disk, with the Python that has its requirements."""

    python: Path
    context: Path

    @property
    def environment(self) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if k not in _HOST_ONLY_VARIABLES}
        return inherited | {
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "PYTHONPATH": str(self.context),
            "PYTHONUNBUFFERED": "1",
        }


def install(family: Family) -> Installation:
    context = stage(family)
    folder = context.unpack(Settings().cache_dir.resolve())
    requirements = [folder / "requirements.txt", folder / "kinitro/worker/requirements.txt"]
    return Installation(
        ensure_venv(family.name, requirements, context.facts.metadata.python), folder
    )


class _Process(Launch):
    def __init__(self, url: str, process: asyncio.subprocess.Process) -> None:
        super().__init__(url)
        self._process = process
        self._log = b""
        self.reader = asyncio.create_task(self._read_log())

    async def ending(self) -> str | None:
        status = self._process.returncode
        return None if status is None else f"exit status {status}"

    async def log(self) -> str:
        await asyncio.wait([self.reader], timeout=0.05)
        return self._log.decode(errors="replace")

    async def _read_log(self) -> None:
        assert self._process.stdout is not None
        while chunk := await self._process.stdout.read(_KEPT_LOG_BYTES):
            self._log = (self._log + chunk)[-_KEPT_LOG_BYTES:]


class ProcessRuntime(Runtime):
    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._installations: dict[Family, Installation] = {}

    async def prepare(self, family: Family) -> None:
        self._installations[family] = await in_background(install, family)

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        installation = self._installations[family]
        secret, variables = worker_variables(slots)
        # All its code is in our cache, and would be compiled again at every start.
        variables["PYTHONDONTWRITEBYTECODE"] = ""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}"
            # The worker exits when its input closes, so it cannot outlive this process.
            process = await asyncio.create_subprocess_exec(
                *(installation.python, "-m", "kinitro.worker"),
                *("--lifeline", "--fd", str(listener.fileno())),
                cwd=installation.context,
                env=installation.environment | variables,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        launch = _Process(url, process)
        try:
            yield launch
        finally:
            with suppress(ProcessLookupError):  # It has ended already.
                process.kill()
            # Its simulators hold the log open, so this also waits for them to go.
            await asyncio.wait([launch.reader], timeout=5)
            launch.reader.cancel()
            assert process.stdin is not None
            process.stdin.close()
            await asyncio.wait([asyncio.ensure_future(process.wait())], timeout=1)
