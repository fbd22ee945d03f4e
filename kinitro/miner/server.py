"""The policy server protocol, in front of an author's functions."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from kinitro.errors import first_problem, one_line
from kinitro.miner.calling import PolicyError, PolicyThread
from kinitro.miner.definition import Definition
from kinitro.miner.episodes import Address
from kinitro.miner.openapi import openapi
from kinitro.miner.original import PartialResetRequest
from kinitro.miner.runner import Runner
from kinitro.protocol import (
    DEADLINE_HEADER,
    JSON,
    MSGPACK,
    POLICY_TIME_HEADER,
    RUN_HEADER,
    ActRequest,
    EndReply,
    EndRequest,
    Health,
    Refusal,
    ResetReply,
    unpack,
)
from kinitro.request_limit import RequestLimit

Body = TypeVar("Body", bound=BaseModel)
_LONGEST_LIST = 1 << 16
_DEADLINE_CHECK_SECONDS = 0.25


class _Routes:
    def __init__(self, policy: Definition, token: str | None, runner: Runner) -> None:
        self._policy = policy
        self._credentials = token and f"Bearer {token}".encode()
        self._began = time.monotonic()
        self._runner = runner

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        async def expire() -> None:
            while True:
                await asyncio.sleep(min(self._policy.expiry_seconds / 4, 5))
                self._runner.expire()

        task = asyncio.create_task(expire())
        yield
        task.cancel()
        await self._runner.shut_down()

    async def health(self, request: Request) -> Response:
        """Open to all, since a platform's probes send no token."""
        health = Health(
            model_loaded=self._policy.is_loaded is None or bool(self._policy.is_loaded()),
            uptime_seconds=time.monotonic() - self._began,
            concurrency=self._policy.concurrency,
            encodings=["json", "msgpack"],
            accepts_end=True,
            accepts_repeats=True,
            busy=self._runner.busy,
            history=self._policy.history,
            authorized=self._authorized(request),
        )
        return Response(health.model_dump_json(), media_type=JSON)

    async def reset(self, request: Request) -> Response:
        episode = await self._runner.reset(
            await self._read(request, PartialResetRequest),
            request.client,
            request.headers.get(RUN_HEADER),
        )
        return Response(ResetReply(episode_id=episode.id).model_dump_json(), media_type=JSON)

    async def act(self, request: Request) -> Response:
        body = await self._read(request, ActRequest)
        step, reply = self._runner.act(body, request.client)
        if (deadline := request.headers.get(DEADLINE_HEADER)) is not None:
            try:
                seconds = float(deadline)
            except ValueError:
                raise HTTPException(422, f"{DEADLINE_HEADER}: expected seconds") from None
            while not (await asyncio.wait([reply], timeout=_DEADLINE_CHECK_SECONDS))[0]:
                if (own := step.timing.at_least()) > seconds:
                    raise HTTPException(408, "the policy is late", {POLICY_TIME_HEADER: str(own)})
        try:
            # The step outlives this request, for a repeat to find.
            response = Response(await asyncio.shield(reply), media_type=JSON)
        except PolicyError as error:
            response = await _refuse(request, error)
        response.headers[POLICY_TIME_HEADER] = f"{step.timing.seconds:.6f}"
        return response

    async def end(self, request: Request) -> Response:
        body = await self._read(request, EndRequest)
        self._runner.end(body.episode_id)
        return Response(EndReply().model_dump_json(), media_type=JSON)

    def _authorized(self, request: Request) -> bool:
        if not self._credentials:
            return True
        given = request.headers.get("authorization", "").encode("latin-1")
        return hmac.compare_digest(given[:6].title() + given[6:], self._credentials)

    async def _read(self, request: Request, expected: type[Body]) -> Body:
        if not self._authorized(request):
            raise HTTPException(401, "a bearer token is needed", {"WWW-Authenticate": "Bearer"})
        data = await request.body()
        try:
            if request.headers.get("content-type", JSON).startswith(MSGPACK):
                return expected.model_validate(unpack(data, _LONGEST_LIST))
            return expected.model_validate_json(data)
        except ValidationError as error:
            raise HTTPException(422, first_problem(error)) from None
        except ValueError as error:
            raise HTTPException(422, one_line(str(error))) from None


async def _refuse(_: Request, error: Exception) -> Response:
    status = 500 if isinstance(error, PolicyError) else 400
    return Response(Refusal(detail=str(error)).model_dump_json(), status, media_type=JSON)


def create_app(
    policy: Definition,
    token: str | None,
    thread: PolicyThread,
    is_connected: Callable[[Address], bool],
) -> FastAPI:
    routes = _Routes(policy, token, Runner(policy, thread, is_connected))
    app = FastAPI(openapi_url=None, lifespan=routes.lifespan)
    # Plain routes: FastAPI's own parsing knows no msgpack, and costs more than all the rest.
    app.add_route("/act", routes.act, ["POST"])
    app.add_route("/reset", routes.reset, ["POST"])
    app.add_route("/end", routes.end, ["POST"])
    app.add_route("/health", routes.health, ["GET"])
    app.add_route("/openapi.json", lambda _: JSONResponse(openapi()), ["GET"])
    app.add_exception_handler(PolicyError, _refuse)
    app.add_exception_handler(ClientDisconnect, _refuse)
    app.add_middleware(RequestLimit, limit=policy.max_request_mib << 20)
    return app
