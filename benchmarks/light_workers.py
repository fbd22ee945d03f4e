"""Hundreds of workers in one process. Each speaks the protocol on a port, and simulates nothing.

`python -m benchmarks.light_workers COUNT` prints their URLs, and serves until its input ends.
"""

import asyncio
import os
import random
import sys
from contextlib import suppress
from typing import Any

import orjson
import uvloop

from kinitro.host.client import allow_connections
from kinitro.metadata import Metadata, StagedFamily
from kinitro.results import PROTOCOL_VERSION, Description, Machine, WorkerHealth
from kinitro.spec import ActionSpec, Channel, ObservationSpec

ENV_ID = "light/wait"
_HEALTH = WorkerHealth(
    protocol_version=PROTOCOL_VERSION,
    staged=StagedFamily(family="light", metadata=Metadata(name="Light", tasks=["wait"]), digest=""),
    platform_loop=True,
    machine=Machine(architecture="none", python="", libc="", packages={}),
    file_options=[],
    slots=1,
    busy=0,
)
_ACTION = ActionSpec(continuous={"ee_twist": Channel(shape=(6,)), "gripper": Channel(shape=(1,))})


def _action(rng: random.Random) -> dict[str, Any]:
    twist = [rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(-1, 1), 0.0, 0.0, 0.0]
    return {"continuous": {"ee_twist": twist, "gripper": [rng.random()]}}


class LightWorker:
    """The options `seconds` and `steps` say how long an episode takes, and how much it records."""

    def __init__(self) -> None:
        self.port = 0
        self.played = 0
        self.awake = asyncio.Event()
        """While clear, it accepts connections and answers nothing."""
        self.awake.set()
        self._writers: set[asyncio.StreamWriter] = set()
        self._recordings: dict[int, orjson.Fragment] = {}

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]

    def vanish(self) -> None:
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):  # The host has hung up.
            while not writer.is_closing():
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = head.partition(b"content-length:")[2].partition(b"\r")[0]
                body = await self.answer(await reader.readexactly(int(length or 0)))
                await self.awake.wait()
                if not writer.is_closing():
                    writer.write(
                        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body
                    )
        self._writers.discard(writer)
        writer.close()

    async def answer(self, request: bytes) -> bytes:
        if not request:
            return _HEALTH.model_dump_json().encode()
        call = orjson.loads(request)
        if call["method"] == "describe":
            result = Description(
                control_hz=80,
                observation=ObservationSpec(),
                action=_ACTION,
                env_id=ENV_ID,
                options=call["kwargs"]["options"],
                options_schema={},
                has_expert=True,
                built_in_policies=["expert"],
            ).model_dump(mode="json")
        else:
            result = await self._episode(call["kwargs"], **call["kwargs"]["options"])
        return orjson.dumps({"status": "success", "result": result, "error": None})

    async def _episode(self, asked: dict[str, Any], seconds: float, steps: int) -> dict[str, Any]:
        await asyncio.sleep(seconds * random.Random(asked["seed"]).uniform(0.5, 1.5))
        if steps not in self._recordings:
            rng = random.Random(self.port)
            actions = [_action(rng) for _ in range(steps)]
            self._recordings[steps] = orjson.Fragment(orjson.dumps(actions))
        self.played += 1
        extra = {name: asked[name] for name in ("env_id", "task_id", "seed")} | {
            "timesteps": steps,
            "trajectory_sha256": f"{asked['seed']:064x}",
            "seconds": dict.fromkeys(("load", "reset", "observe", "policy", "step"), seconds / 5),
            "actions": self._recordings[steps],
        }
        outcome = {"task_name": f"robotics:{ENV_ID}", "score": 1.0, "success": True}
        return outcome | {"time_taken": seconds, "extra": extra}


async def _serve_all(count: int) -> None:
    allow_connections(count)
    workers = [LightWorker() for _ in range(count)]
    for worker in workers:
        await worker.start()
    print(*(worker.url for worker in workers), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    uvloop.run(_serve_all(int(sys.argv[1])))
