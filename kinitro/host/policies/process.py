"""Serves a policy's file on loopback for the length of a run, and restarts it if it dies."""

import asyncio
import logging
import os
import re
import signal
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from kinitro.errors import KinitroError, one_line
from kinitro.host.concurrency import in_background
from kinitro.host.policies.fingerprint import file_states
from kinitro.host.policies.project import PolicyProject
from kinitro.host.runtimes.process import Installation
from kinitro.protocol import TOKEN_VARIABLE

log = logging.getLogger("kinitro")
_STDERR = 2
_LONGEST_BACKOFF = 5.0
_SECRET_NAME = re.compile(
    r"KINITRO_WORKER_\w+|BASILICA_\w+|KUBECONFIG|SSH_AUTH_SOCK|DOCKER_\w+"
    r"|UV_\w+_(USERNAME|PASSWORD|TOKEN)"
)
_URL_SETTING = re.compile(r"(PIP|UV)_\w+|\w+_PROXY", re.IGNORECASE)
_URL_WITH_LOGIN = re.compile(r"[^/\s]+@")


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Leave out the credentials that Kinitro reads for its workers, services and installers."""
    return {
        name: value
        for name, value in environment.items()
        if not _SECRET_NAME.fullmatch(name)
        and not (_URL_SETTING.fullmatch(name) and _URL_WITH_LOGIN.search(value))
    }


class PolicyProcess:
    """The port stays open between restarts, so a request waits for the next process to load."""

    def __init__(
        self, project: PolicyProject, installation: Installation, listener: socket.socket
    ) -> None:
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.is_ready = False
        """False while it loads."""
        self.deaths: list[str] = []
        """How each process so far has ended."""
        self.not_restarted: str | None = None
        """Why there will be no other process."""
        self._project = project
        self._installation = installation
        self._listener = listener
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Start the process, and return once its model has loaded."""
        environment = without_secrets(self._installation.environment)
        environment.pop(TOKEN_VARIABLE, None)  # It is meant for `kinitro miner serve`.
        descriptor = self._listener.fileno()
        # It exits when its input closes, so it cannot outlive this process.
        process = self._process = await asyncio.create_subprocess_exec(
            *self._project.command(self._installation, "--fd", str(descriptor)),
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=_STDERR,
            pass_fds=[descriptor],
            start_new_session=True,
        )
        asking = asyncio.ensure_future(_answers(self._listener.getsockname()[1]))
        ending = asyncio.ensure_future(process.wait())
        try:
            await asyncio.wait([asking, ending], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and asking.result():
                self.is_ready = True
                return
            status = await ending
        finally:
            asking.cancel()
            ending.cancel()
        why = "the reason is above" if status > 0 else f"it ended with status {status}"
        raise KinitroError(f"{self._project.file} did not start: {why}")

    async def kill(self) -> None:
        """End the process and whatever it started. Under `keep_running`, another follows."""
        self.is_ready = False
        if (process := self._process) is not None:
            with suppress(ProcessLookupError):  # It has ended already.
                os.killpg(process.pid, signal.SIGKILL)
            assert process.stdin is not None
            process.stdin.close()
            await process.wait()

    async def keep_running(self, files: dict[Path, bytes] | None) -> None:
        """Restart it whenever it ends, unless its files have changed: a run scores one policy."""
        file, backoff = self._project.file, 0.0
        while True:
            assert self._process is not None
            status = await self._process.wait()
            self.deaths.append(
                f"signal {-status}, {signal.strsignal(-status)}"
                if status < 0
                else f"exit status {status}"
            )
            await self.kill()
            if changes := _changes(files, await in_background(file_states, file)):
                await self._refuse_for_good(one_line(f"{file.name} was not restarted: {changes}"))
            if not backoff:
                log.warning("Restarting %s, which ended (%s)", file, self.deaths[-1])
            try:
                await self.start()
                backoff = 0.0
            except KinitroError as error:
                log.warning("%s", error)
                self._refuse_waiting_requests()
                backoff = min(2 * backoff or 0.5, _LONGEST_BACKOFF)
                await asyncio.sleep(backoff)

    async def _refuse_for_good(self, reason: str) -> None:
        """Answer every request with 410, since a refused connection would be tried again."""
        self.not_restarted = reason
        reply = b"HTTP/1.1 410 Gone\r\nConnection: close\r\n\r\n" + reason.encode()

        async def refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(ConnectionError):  # That worker has gone.
                writer.write(reply)
                writer.write_eof()
                await reader.read()

        async with await asyncio.start_server(refuse, sock=self._listener.dup()) as server:
            await server.serve_forever()

    def _refuse_waiting_requests(self) -> None:
        self._listener.setblocking(False)
        with suppress(BlockingIOError):  # None is left.
            while True:
                self._listener.accept()[0].close()


@asynccontextmanager
async def served(project: PolicyProject) -> AsyncIterator[PolicyProcess]:
    """Start a policy's server, and yield it when it is ready. It prints to our standard error."""
    installation = await in_background(project.install)
    files = await in_background(file_states, project.file)
    with socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN) as listener:
        process = PolicyProcess(project, installation, listener)
        try:
            await process.start()
            keeper = asyncio.create_task(process.keep_running(files))
            try:
                yield process
            finally:
                keeper.cancel()
                await asyncio.wait([keeper])
            if not keeper.cancelled():
                keeper.result()
        finally:
            await process.kill()


def _changes(before: dict[Path, bytes] | None, after: dict[Path, bytes] | None) -> str | None:
    if before is None or after is None:
        return "its folder holds too many files to tell whether the policy has changed"
    if changed := sorted({str(name) for name, _ in before.items() ^ after.items()}):
        return (
            f"{', '.join(changed[:3])} in its folder changed during the run, and may be its "
            "weights. If the policy writes that, send it to a hidden folder, and use another --out"
        )
    return None


async def _answers(port: int) -> bool:
    """The request waits in the socket's queue for as long as the model takes to load."""
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            return bool(await reader.read())
        finally:
            writer.close()
    except ConnectionError:
        return False
