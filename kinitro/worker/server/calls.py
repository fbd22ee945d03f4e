"""Takes a method call from arrival to answer: attempts, turns at a policy, and crashes."""

import asyncio
import hashlib
import logging
import time
from collections import OrderedDict
from contextlib import AsyncExitStack
from typing import Annotated, Any, NamedTuple

import orjson
from pydantic import BaseModel, NonNegativeFloat, StringConstraints, TypeAdapter, ValidationError

from kinitro.attachments import MAX_ATTACHMENT_BYTES, digests_in, keep
from kinitro.errors import UsageError, first_problem, nearest, one_line
from kinitro.metadata import StagedFamily
from kinitro.results import Details, EpisodeResult
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.mapping import ServerMapping
from kinitro.worker.server.gates import PolicyGates
from kinitro.worker.server.nursery import Offer
from kinitro.worker.server.simulator import Verdict, success_body
from kinitro.worker.server.slots import Death, Pool

log = logging.getLogger("kinitro.worker")
REMEMBERED_ATTEMPTS = 128
"""Answers kept beyond two for each slot. Those that a caller says it has received are not."""
MAX_NAME_LENGTH = 256
# affinetes' own default and margin, for a method that keeps no deadlines of its own.
_CALL_SECONDS = 1800.0
_CALL_MARGIN = 10.0
MethodName = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]
_ATTEMPT_IDS = TypeAdapter(list[str])


class Call(BaseModel):  # type: ignore[no-redef]  # mypy's plugin has a "kwargs" of its own.
    method: MethodName
    args: list[Any] = []
    kwargs: dict[str, Any] = {}


class Answer(NamedTuple):
    status: int
    body: bytes


def failure(status: int, message: str) -> Answer:
    envelope = {"status": "failed", "result": None, "error": one_line(message)}
    return Answer(status, orjson.dumps(envelope))


class _Supervised(BaseModel, hide_input_in_errors=True):
    """The arguments that the server acts on. The Actor checks them all."""

    task_id: int = 0
    seed: int | None = None
    env_id: str | None = None
    options: dict[str, Any] | None = None
    base_url: str | None = None
    policy_headers: dict[str, str] | None = None
    policy_mapping: ServerMapping | None = None
    timeout: NonNegativeFloat | None = None
    record: bool = False


class Caller:
    def __init__(self, family: StagedFamily, offer: Offer, pool: Pool) -> None:
        self._family = family
        self._parameters = {method.name: method.parameters for method in offer.methods}
        self._file_options = offer.file_options
        self._pool = pool
        self._gates = PolicyGates(pool.size)
        self._attempts: OrderedDict[str, tuple[bytes, asyncio.Task[Answer]]] = OrderedDict()
        self._files: OrderedDict[str, bytes] = OrderedDict()

    def keep(self, content: bytes) -> str:
        """Hold a file option's content. The oldest makes room, and is asked for again."""
        digest = keep(content, self._files)
        self._files.move_to_end(digest)
        while sum(map(len, self._files.values())) > 2 * MAX_ATTACHMENT_BYTES:
            self._files.popitem(last=False)
        return digest

    async def answer(self, call: Call) -> Answer:
        if call.method not in self._parameters:
            hint = nearest(call.method, self._parameters)
            return failure(404, f"no method {call.method!r}. {hint}")
        attempt_id = call.kwargs.pop("attempt_id", None)
        if not isinstance(attempt_id, str | None) or len(attempt_id or "") > MAX_NAME_LENGTH:
            return failure(400, f"attempt_id: expected at most {MAX_NAME_LENGTH} characters")
        try:
            received = _ATTEMPT_IDS.validate_python(call.kwargs.pop("received_attempts", []))
        except ValidationError as error:
            return failure(400, f"received_attempts: {first_problem(error)}")
        for key in received:
            self._attempts.pop(key, None)
        named = dict(zip(self._parameters[call.method], call.args, strict=False)) | call.kwargs
        try:
            plays = call.method in ("evaluate", "replay", "describe")
            shared = {name: named[name] for name in ("env_id", "options") if name in named}
            arguments = _Supervised.model_validate(named if plays else shared)
            line = orjson.dumps(vars(call), option=orjson.OPT_SORT_KEYS)
        except ValidationError as error:
            return failure(400, f"{call.method}: {first_problem(error)}")
        except orjson.JSONEncodeError:
            return failure(400, f"{call.method}: the arguments are nested over 250 levels deep")
        for name in self._file_options:
            # An Attachment would read that path, and so show a caller the worker's own files.
            if isinstance((arguments.options or {}).get(name), str):
                return failure(400, f'option {name}: give {{"name", "data"}}, and not a path')
        wanted = digests_in(arguments.options)
        if missing := wanted - self._files.keys():
            return failure(424, f"POST the content of {min(missing)} to /files first")
        files = {digest: self._files[digest] for digest in wanted}
        if attempt_id is None:
            return await self._run(call.method, arguments, line, files)
        fingerprint = hashlib.sha256(line).digest()
        if attempt_id not in self._attempts:
            task = asyncio.create_task(self._run(call.method, arguments, line, files))
            self._attempts[attempt_id] = fingerprint, task
        first_fingerprint, task = self._attempts[attempt_id]
        if fingerprint != first_fingerprint:
            return failure(409, "that attempt_id was used for a different call")
        self._forget_old_attempts()
        return await asyncio.shield(task)

    def _forget_old_attempts(self) -> None:
        ended = [key for key, (_, task) in self._attempts.items() if task.done()]
        for key in ended[: -(REMEMBERED_ATTEMPTS + 2 * self._pool.size)]:
            del self._attempts[key]

    async def _run(
        self, method: str, arguments: _Supervised, line: bytes, files: dict[str, bytes]
    ) -> Answer:
        try:
            async with AsyncExitStack() as held:
                if arguments.base_url is not None:
                    endpoint = Endpoint(arguments.base_url, arguments.policy_headers)
                    await held.enter_async_context(
                        self._gates.admit(endpoint, arguments.policy_mapping)
                    )
                affinity = arguments.env_id, arguments.options
                slot = await held.enter_async_context(self._pool.slot(affinity))
                began = time.monotonic()
                limit = (arguments.timeout or _CALL_SECONDS) + _CALL_MARGIN
                verdict, body = await slot.call(line, limit, files)
        except UsageError as error:
            return failure(400, str(error))
        except Death as death:
            return self._report(death, method, arguments, time.monotonic() - began)
        return failure(400, body.decode()) if verdict is Verdict.REFUSED else Answer(200, body)

    def _report(self, death: Death, method: str, arguments: _Supervised, elapsed: float) -> Answer:
        phase, steps = death.progress.phase, death.progress.steps
        message = f"the simulator {death.cause}"
        log.error("%s: %s (in %s)", method, message, phase)
        if method not in ("evaluate", "replay"):
            return failure(500, message)
        details = Details(
            env_id=arguments.env_id or next(iter(self._family.env_ids), self._family.family),
            task_id=arguments.task_id,
            seed=arguments.task_id if arguments.seed is None else arguments.seed,
            timesteps=len(death.actions),
            version=self._family.metadata.version,
            privileged=bool((arguments.options or {}).get("privileged")),
            actions=death.actions if arguments.record else None,
        )
        where = "" if phase == "call" else f"step {steps}, in {phase}: "
        result = EpisodeResult.faulted("environment", where + message, elapsed, details)
        return Answer(200, success_body(result.model_dump()))
