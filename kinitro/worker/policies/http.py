"""The client of Kinitro's own policy server protocol."""

import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import msgpack
import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from kinitro.errors import Fault, PolicyFault, PolicyTimeout, first_problem
from kinitro.protocol import (
    DEADLINE_HEADER,
    JSON,
    MSGPACK,
    POLICY_TIME_HEADER,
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
from kinitro.worker.policies.client import LOCAL_FAULT_SECONDS, Client
from kinitro.worker.policies.connection import Connection, Reply
from kinitro.worker.policies.link import Dropped, Refused

Body = TypeVar("Body", bound=BaseModel)
_NO_SUCH_ROUTE = (404, 405, 501)
_REFUSALS = (429, 503)
_GATEWAY_ERRORS = (502, 504)
"""The server behind the gateway may have taken the request."""
_GREETING_PATIENCE = 3.0
"""Seconds for which a refused `/health` or `/reset` is sent again before it is an outage."""
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.02, 1.0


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
        self.has_sent_observation = False
        self.connection.look_up()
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

    def encode(
        self, observation: Observation, step: int | None = None, history: Sequence[Observation] = ()
    ) -> bytes:
        request: dict[str, object] = {"obs": observation.to_payload(binary=self.binary)}
        if step is not None:
            request["step"] = step
        if history:
            request["history"] = [each.to_payload(binary=self.binary) for each in history]
        if self.episode_id is not None:
            request["episode_id"] = self.episode_id
        if self.binary:
            packed: bytes = self._pack(request)
            return packed
        return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)

    def act(self, request: bytes, allowance: float, queue_allowance: float = 0.0) -> list[Action]:
        connection = self.connection
        connection.start_deadline(allowance + queue_allowance, LOCAL_FAULT_SECONDS)
        # Only the kit can tell a policy that hangs from one that is still queued.
        header = f"{DEADLINE_HEADER}: {allowance}\r\n" if queue_allowance else ""
        try:
            reply = self._send_until_taken(request, header)
            # The kit's clock runs on through a pause, and ours does not.
            while header and reply.status == 408 and connection.waited_since_pause() <= allowance:
                reply = self._send_until_taken(request, header)
        except PolicyTimeout:
            raise PolicyTimeout(f"/act: {PolicyTimeout.after(allowance)}") from None
        except PolicyFault as error:
            raise PolicyFault(f"/act: {error}") from error
        if queue_allowance and connection.waited > allowance:
            own = float(reply.headers.get(POLICY_TIME_HEADER.encode(), connection.waited))
            if own > allowance and connection.waited_since_pause() > allowance:
                raise PolicyTimeout(f"/act: {PolicyTimeout.after(allowance)}")
        return self._parse("/act", reply, ActReply).chunk

    def end(self, bound: float) -> None:
        episode_id, self.episode_id = self.episode_id, None
        if self._health.accepts_end and episode_id is not None and self.connection.in_step:
            with suppress(Fault):  # The server's own expiry will do instead.
                self._request("/end", bound, orjson.dumps({"episode_id": episode_id}))
        elif (self._health.concurrency or 1) == 1:
            # Such a server would mix an abandoned request into its next episode.
            self.connection.drain(bound)

    def close(self) -> None:
        self.connection.close()

    def call(self, path: str, body: bytes, expected: type[Body], allowance: float) -> Body:
        return self._parse(path, self._request(path, allowance, body), expected)

    def _send_until_taken(self, request: bytes, header: str) -> Reply:
        """Send a step again while that is safe and its deadline lasts. The simulator waits."""
        connection, backoff = self.connection, _FIRST_BACKOFF
        repeats = self._health.accepts_repeats
        while True:
            sends = connection.sends
            outcome: Reply | PolicyFault
            try:
                outcome = connection.send("/act", request, MSGPACK if self.binary else JSON, header)
            except (Refused, Dropped) as error:
                outcome = error
            finally:
                self.has_sent_observation |= connection.sends > sends
            if isinstance(outcome, Reply):
                again = outcome.status in _REFUSALS or (
                    repeats and outcome.status in _GATEWAY_ERRORS
                )
                advised = _retry_after(outcome) if again else 0.0
            else:
                # With nothing shown yet this is an outage, which the host waits out at no cost.
                again = self.has_sent_observation and (repeats or isinstance(outcome, Refused))
                advised = 0.0
            if again and connection.remaining < _FIRST_BACKOFF:
                connection.waited_since_pause()
            if not again or connection.remaining < _FIRST_BACKOFF:
                if isinstance(outcome, Reply):
                    return outcome
                raise outcome
            # Advice to wait past the deadline would only make the zero certain.
            delay = max(advised, backoff)
            connection.sleep(delay if delay < connection.remaining else connection.remaining / 2)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _request(self, path: str, allowance: float, body: bytes | None) -> Reply:
        connection, delay = self.connection, _FIRST_BACKOFF
        try:
            reply = connection.request(path, allowance, body)
            # Starting over would spend a rate limit's allowance on /health each time.
            while reply.status in _REFUSALS:
                delay = max(_retry_after(reply), 2 * delay)
                if connection.waited + delay > min(allowance, _GREETING_PATIENCE):
                    break
                connection.sleep(delay)
                reply = connection.send(path, body, JSON)
            return reply
        except PolicyFault as error:
            raise type(error)(f"{path}: {error}") from error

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


def _retry_after(reply: Reply) -> float:
    """Read the header's seconds or date. It is only advice, so an unreadable one counts as none."""
    value = reply.headers.get(b"retry-after", b"").strip()
    if value.isdigit():
        return float(value)
    try:
        return parsedate_to_datetime(value.decode()).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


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
