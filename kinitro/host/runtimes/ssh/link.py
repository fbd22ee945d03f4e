"""One connection to a machine, through the user's own `ssh` and so with their keys and config."""

import asyncio
import re
import shlex
import shutil
import socket
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from pathlib import Path

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.host.logs import with_tail
from kinitro.host.runtimes.janitor import OWNER_LABEL

_HOST = re.compile(r"(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:]+\])(:\d{1,5})?", re.ASCII)
SILENCE_SECONDS = 120
_START_SECONDS = 60
_KEPT_LOG_BYTES = 8 << 10
_SETTINGS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "ControlMaster=yes",
    "ControlPersist=no",
    "ForwardAgent=no",
    "RemoteCommand=none",
)
# The far end's janitor: it acts when our input ends or falls silent, however that comes about.
_KEEPER = """
trap '' HUP PIPE
engine=$(docker context inspect --format '{{{{.Endpoints.docker.Host}}}}') || exit
folder=$(mktemp -d) && mkdir -m 755 "$folder/sockets" || exit
printf '\\nkinitro %s %s\\n' "$engine" "$folder/sockets"
while [ -n "$(timeout {silence} head -c 1)" ]; do :; done
sweep() {{ docker ps -aq --filter label={label} | xargs -r docker rm -fv >/dev/null; }}
sweep
rm -rf "$folder"
(sleep 3; sweep) </dev/null >/dev/null 2>&1 &
"""


def destination(host: str) -> str:
    if not _HOST.fullmatch(name := host.strip().removeprefix("ssh://")):
        raise UsageError(f"--host takes [USER@]HOST[:PORT]; got {one_line(host)!r}")
    return name


class Link:
    """`open` it once. Containers with the label of `owner` do not outlast it."""

    def __init__(self, host: str, owner: str, silence: int) -> None:
        self.host = host
        self.sockets = ""
        """A folder there, which only containers that mount it can reach."""
        self._script = _KEEPER.format(label=f"{OWNER_LABEL}={owner}", silence=silence)
        self._silence = silence
        self._folder = Path(tempfile.mkdtemp(prefix="kinitro-"))
        self._ssh = ("ssh", "-T", "-S", str(self._folder / "control"))
        self._process: Process | None = None
        self._chores: list[asyncio.Task[None]] = []
        self._log = b""

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def open(self) -> str:
        """Gives the URL of that machine's Docker engine, as it is reached from here."""
        if not shutil.which("ssh"):
            raise KinitroError("--runtime ssh needs OpenSSH's `ssh` command")
        self._process = process = await asyncio.create_subprocess_exec(
            *(*self._ssh, *(f"-o{setting}" for setting in _SETTINGS), f"ssh://{self.host}"),
            f"sh -c {shlex.quote(self._script)}",
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,  # Ctrl-C must leave it to us, for the clean-up.
        )
        self._chores = [asyncio.create_task(each(process)) for each in (self._listen, self._beat)]
        try:
            engine, self.sockets = await asyncio.wait_for(self._greeting(process), _START_SECONDS)
        except TimeoutError:
            raise KinitroError(f"{self.host} did not answer in {_START_SECONDS} s") from None
        if not engine.startswith("unix://"):
            raise KinitroError(f"Docker on {self.host} is at {one_line(engine)}, not on a socket")
        local = self._folder / "engine"
        await self._run("-O", "forward", "-L", f"{local}:{engine.removeprefix('unix://')}")
        return f"unix://{local}"

    async def close(self) -> None:
        if process := self._process:
            assert process.stdin is not None
            process.stdin.close()
            await asyncio.wait(
                [asyncio.ensure_future(process.wait())], timeout=30 * bool(self.sockets)
            )
            with suppress(ProcessLookupError):  # It has ended, as it should.
                process.kill()
            await process.wait()
        for chore in self._chores:
            chore.cancel()
        shutil.rmtree(self._folder)

    async def forward(self, port: int) -> int:
        """A port here that leads to that port on the machine's loopback."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            local: int = probe.getsockname()[1]
        await self._run("-O", "forward", "-L", f"127.0.0.1:{local}:127.0.0.1:{port}")
        return local

    async def lend(self, name: str, host: str, port: int) -> None:
        """Make the socket `name` there lead to an address here."""
        path = f"{self.sockets}/{name}"
        await self._run("-O", "forward", "-R", f"{path}:[{host}]:{port}")
        await self._run(command=shlex.join(["chmod", "666", path]))

    def explain(self, problem: str) -> str:
        return with_tail(problem, self._log.decode(errors="replace"))

    async def _greeting(self, process: Process) -> tuple[str, str]:
        assert process.stdout is not None
        async for line in process.stdout:  # A login script may print first.
            if found := re.fullmatch(r"kinitro (\S+) (.+)\n", line.decode(errors="replace")):
                return found[1], found[2]
        await asyncio.wait(self._chores[:1], timeout=1)
        if b"Host key verification failed" in self._log:
            problem = f"the host key of {self.host} is unknown or has changed; check it with `ssh`"
        elif await process.wait() == 255:
            problem = f"cannot log in to {self.host}; `ssh` must work there with no prompt"
        else:
            problem = f"cannot run `docker` on {self.host}"
        raise KinitroError(self.explain(problem))

    async def _run(self, *arguments: str, command: str | None = None) -> None:
        # With no configuration, and no way to connect but through the first connection.
        process = await asyncio.create_subprocess_exec(
            *(*self._ssh, "-F", "none", "-oProxyCommand=false", *arguments, "link"),
            *([command] if command else []),
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=PIPE,
            start_new_session=True,
        )
        _, errors = await process.communicate()
        if process.returncode:
            problem = f"cannot tunnel to {self.host}; its sshd must allow forwarding"
            raise KinitroError(with_tail(problem, errors.decode(errors="replace")))

    async def _listen(self, process: Process) -> None:
        assert process.stderr is not None
        while chunk := await process.stderr.read(_KEPT_LOG_BYTES):
            self._log = (self._log + chunk)[-_KEPT_LOG_BYTES:]

    async def _beat(self, process: Process) -> None:
        assert process.stdin is not None
        while not process.stdin.is_closing():
            process.stdin.write(b".")
            await asyncio.sleep(self._silence / 8)
