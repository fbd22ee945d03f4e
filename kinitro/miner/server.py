"""The policy server protocol, in front of an author's functions."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from kinitro.errors import InvalidAction, first_problem, one_line
from kinitro.miner.batching import Batcher
from kinitro.miner.calling import Caller, PolicyError
from kinitro.miner.definition import Definition
from kinitro.miner.episodes import Episode, Episodes
from kinitro.miner.openapi import openapi
from kinitro.protocol import (
    JSON,
    MAX_CHUNK_LENGTH,
    MSGPACK,
    ActRequest,
    EndReply,
    EndRequest,
    Health,
    Refusal,
    ResetReply,
    ResetRequest,
    unpack,
)
from kinitro.request_limit import RequestLimit
from kinitro.rl_interface import Action
from kinitro.spec import Spec

Body = TypeVar("Body", bound=BaseModel)
MAX_KEPT_EPISODES = 8192
_LONGEST_LIST = 1 << 16


class _Routes:
    def __init__(self, policy: Definition, token: str | None) -> None:
        self._policy = policy
        self._credentials = token and f"Bearer {token}".encode()
        self._began = time.monotonic()
        # Such a policy may keep its state anywhere, so a new episode must end the one before.
        capacity = 1 if policy.concurrency == 1 else MAX_KEPT_EPISODES
        self._episodes = Episodes(capacity, policy.expiry_seconds)
        self._specs: WeakValueDictionary[str, Spec] = WeakValueDictionary()
        self._caller = Caller(policy.concurrency)
        self._batcher = None
        if policy.act_batch is not None:
            self._batcher = Batcher(partial(self._caller.call, policy.act_batch), policy.max_batch)
            self._act = self._batcher.act
        else:
            assert policy.act is not None
            self._act = partial(self._caller.call, policy.act)

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        async def expire() -> None:
            while True:
                await asyncio.sleep(min(self._policy.expiry_seconds / 4, 5))
                self._episodes.expire()

        task = asyncio.create_task(expire())
        yield
        task.cancel()

    async def health(self, request: Request) -> Response:
        """Open to all, since a platform's probes send no token."""
        health = Health(
            uptime_seconds=time.monotonic() - self._began,
            concurrency=self._policy.concurrency,
            encodings=["json", "msgpack"],
            accepts_end=True,
            authorized=self._authorized(request),
        )
        return Response(health.model_dump_json(), media_type=JSON)

    async def reset(self, request: Request) -> Response:
        body = await self._read(request, ResetRequest)
        # Equal specs become one object, which is how the batcher tells them.
        spec = self._specs.setdefault(body.spec.model_dump_json(), body.spec)
        episode = Episode(body.task_config, spec)
        if self._policy.reset is not None:
            episode.state = await self._caller.call(self._policy.reset, episode)
        self._episodes.add(episode)
        return Response(ResetReply(episode_id=episode.id).model_dump_json(), media_type=JSON)

    async def act(self, request: Request) -> Response:
        body = await self._read(request, ActRequest)
        if (episode := self._episodes.use(body.episode_id)) is None:
            raise HTTPException(404, "unknown or expired episode_id: send the one from /reset")
        return Response(_reply(await self._act(body.obs, episode), episode), media_type=JSON)

    async def end(self, request: Request) -> Response:
        body = await self._read(request, EndRequest)
        self._episodes.remove(body.episode_id)
        if self._batcher is not None:
            self._batcher.stop_expecting(body.episode_id)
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


def _reply(result: Any, episode: Episode) -> bytes:
    chunk = result if isinstance(result, list | tuple) else [result]
    if not 1 <= len(chunk) <= MAX_CHUNK_LENGTH:
        raise PolicyError(f"a chunk has 1 to {MAX_CHUNK_LENGTH} actions, got {len(chunk)}")
    try:
        # The worker checks them too, but JSON would hand it a NaN as null.
        for action in chunk:
            if not isinstance(action, Action):
                raise TypeError(
                    f"expected an Action, got {type(action).__name__}; return "
                    "Action(continuous={...}) or Action.from_array(array, lengths)"
                )
            episode.spec.action.admit(action)
        body = (
            {"action": vars(result)}
            if isinstance(result, Action)
            else {"actions": [*map(vars, chunk)]}
        )
        encoded = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    except (InvalidAction, TypeError) as error:
        raise PolicyError(f"the policy's action is invalid: {error}") from None
    episode.step += len(chunk)
    return encoded


async def _refuse(_: Request, error: Exception) -> Response:
    status = 500 if isinstance(error, PolicyError) else 400
    return Response(Refusal(detail=str(error)).model_dump_json(), status, media_type=JSON)


def create_app(policy: Definition, token: str | None = None) -> FastAPI:
    routes = _Routes(policy, token)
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
