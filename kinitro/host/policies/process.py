"""Serves a policy's file on loopback for the length of a run."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from kinitro.errors import KinitroError
from kinitro.host.concurrency import in_background
from kinitro.host.policies.project import PolicyProject
from kinitro.protocol import TOKEN_VARIABLE

log = logging.getLogger("kinitro")
_STDERR = 2


@asynccontextmanager
async def served(project: PolicyProject) -> AsyncIterator[str]:
    """Its URL, once it has loaded. What it prints goes to our standard error."""
    installation = await in_background(project.install)
    environment = installation.environment
    environment.pop(TOKEN_VARIABLE, None)  # It is meant for `kinitro miner serve`.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        # It exits when its input closes, so it cannot outlive this process.
        process = await asyncio.create_subprocess_exec(
            *project.command(installation, "--fd", str(listener.fileno())),
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=_STDERR,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    try:
        if not await _answers(port):
            status = await process.wait()
            why = "the reason is above" if status > 0 else f"it ended with status {status}"
            raise KinitroError(f"{project.file} did not start: {why}")
        yield f"http://127.0.0.1:{port}"
        if process.returncode is not None:
            log.warning("%s died during the run, with status %d", project.file, process.returncode)
    finally:
        with suppress(ProcessLookupError):  # It has ended already.
            os.killpg(process.pid, signal.SIGKILL)
        assert process.stdin is not None
        process.stdin.close()
        await process.wait()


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
