"""The client of Kinitro's own policy server protocol."""

from contextlib import suppress
from typing import Any, TypeVar

import msgpack
import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from kinitro.errors import PolicyFault, first_problem
from kinitro.protocol import (
    JSON,
    MSGPACK,
    ActReply,
    EpisodeId,
    Health,
    Refusal,
    ResetReply,
    ResetRequest,
    TaskConfig,
    reuse_large_buffers,
)
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.policies.client import Client
from kinitro.worker.policies.connection import Connection, Reply

Body = TypeVar("Body", bound=BaseModel)
_NO_SUCH_ROUTE = (404, 405, 501)


class PolicyClient(Client):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.endpoint = connection.endpoint
        self.episode_id: EpisodeId | None = None
        self.binary = False
        self._health = Health()
        reuse_large_buffers()
        self._pack = msgpack.Packer(default=_plain).pack

    def health(self, allowance: float) -> Health:
        """A server with no `/health` is taken to be ready, for one episode at a time."""
        reply = self._request("/health", allowance, None)
        absent = reply.status in _NO_SUCH_ROUTE
        self._health = Health() if absent else self._parse("/health", reply, Health)
        self.binary = "msgpack" in self._health.encodings
        return self._health

    def reset(self, config: TaskConfig, spec: Spec, allowance: float) -> None:
        body = ResetRequest(task_config=config, spec=spec).model_dump_json().encode()
        reply = self.call("/reset", body, ResetReply, allowance)
        if reply.status != "ok":
            raise self._fault(f'/reset: expected the status "ok", got {reply.status!r}')
        self.episode_id = reply.episode_id

    def encode(self, observation: Observation) -> bytes:
        request: dict[str, object] = {"obs": observation.to_payload(binary=self.binary)}
        if self.episode_id is not None:
            request["episode_id"] = self.episode_id
        if self.binary:
            packed: bytes = self._pack(request)
            return packed
        return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)

    def act(self, request: bytes, allowance: float) -> list[Action]:
        reply = self._request("/act", allowance, request, MSGPACK if self.binary else JSON)
        return self._parse("/act", reply, ActReply).chunk

    def end(self, bound: float) -> None:
        episode_id, self.episode_id = self.episode_id, None
        if self._health.accepts_end and episode_id is not None and self.connection.in_step:
            with suppress(PolicyFault):  # The server's own expiry will do instead.
                self._request("/end", bound, orjson.dumps({"episode_id": episode_id}))
        elif (self._health.concurrency or 1) == 1:
            # Such a server would mix an abandoned request into its next episode.
            self.connection.drain(bound)

    def close(self) -> None:
        self.connection.close()

    def call(self, path: str, body: bytes, expected: type[Body], allowance: float) -> Body:
        return self._parse(path, self._request(path, allowance, body), expected)

    def _request(self, path: str, allowance: float, body: bytes | None, kind: str = JSON) -> Reply:
        try:
            return self.connection.request(path, allowance, body, kind)
        except PolicyFault as error:
            raise PolicyFault(f"{path}: {error}") from error

    def _parse(self, path: str, reply: Reply, expected: type[Body]) -> Body:
        encoding = reply.headers.get(b"content-encoding", b"identity")
        if 300 <= reply.status < 400:
            problem = f"HTTP {reply.status}: redirects are not followed"
        elif encoding.lower() != b"identity":
            problem = "the reply is compressed, which was not asked for"
        elif reply.status >= 400:
            problem = f"HTTP {reply.status}: {_complaint(reply.body)}"
        else:
            try:
                return expected.model_validate_json(reply.body, strict=True)
            except ValidationError as error:
                problem = f"invalid reply: {first_problem(error)}"
        raise self._fault(f"{path}: {problem}")


def _complaint(body: bytearray) -> str:
    """The kit words its errors as a `Refusal`. Any other server's are quoted whole."""
    try:
        return Refusal.model_validate_json(body).detail
    except ValidationError:
        return body.decode(errors="replace")


def _plain(value: object) -> Any:
    """What an environment put in `extra`, as the JSON form would carry it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))
