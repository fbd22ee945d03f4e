"""The worker's HTTP face: affinetes' function protocol, under an optional secret prefix."""

import hmac
import importlib.metadata
import platform
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from kinitro.attachments import MAX_ATTACHMENT_BYTES
from kinitro.metadata import StagedFamily
from kinitro.request_limit import RequestLimit
from kinitro.results import BEHAVIOUR, PROTOCOL_VERSION, Machine, WorkerHealth
from kinitro.worker.server.calls import Answer, Call, Caller, MethodName, failure
from kinitro.worker.server.nursery import Method, Offer
from kinitro.worker.server.slots import Pool

_INSTALLERS = {"pip", "setuptools", "wheel", "uv"}


class _StrictRequest(Request):
    async def json(self) -> Any:
        # The usual parser takes NaN, which would reach the Actor as null, and so as a default.
        try:
            return orjson.loads(await self.body())
        except orjson.JSONDecodeError as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from error


class _StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            return await handle(_StrictRequest(request.scope, request.receive))

        return strictly


def create_app(family: StagedFamily, offer: Offer, pool: Pool, secret: str = "") -> ASGIApp:
    app = FastAPI(title="Kinitro worker", docs_url=None, redoc_url=None)
    app.router.route_class = _StrictRoute
    caller = Caller(family, offer, pool)
    machine = _this_machine()

    @app.get("/health")
    async def health() -> WorkerHealth:
        return WorkerHealth(
            protocol_version=PROTOCOL_VERSION,
            staged=family,
            platform_loop=offer.platform_loop,
            machine=machine,
            behaviour=BEHAVIOUR,
            files_digest=offer.files_digest,
            file_options=offer.file_options,
            slots=pool.size,
            busy=pool.busy,
        )

    @app.get("/methods")
    async def methods() -> dict[str, list[Method]]:
        return {"methods": offer.methods}

    @app.post("/files")
    async def receive_file(request: Request) -> dict[str, str]:
        return {"sha256": caller.keep(await request.body())}

    @app.post("/call")
    async def call(request: Call) -> Response:
        return _response(await caller.answer(request))

    @app.post("/{method}")
    async def call_by_name(method: MethodName, kwargs: dict[str, Any]) -> Response:
        return _response(await caller.answer(Call(method=method, kwargs=kwargs)))

    @app.exception_handler(RequestValidationError)
    async def refuse(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply would echo the input, credentials and all.
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        return _response(failure(422, f"{place}: {problem['msg']}"))

    @app.exception_handler(HTTPException)
    async def refuse_in_our_form(_: Request, error: HTTPException) -> Response:
        response = _response(failure(error.status_code, error.detail))
        response.headers.update(error.headers or {})
        return response

    limited = RequestLimit(app, MAX_ATTACHMENT_BYTES)
    return _behind_secret(limited, secret) if secret else limited


def _this_machine() -> Machine:
    found = (each.metadata for each in importlib.metadata.distributions())
    versions = {each["Name"].lower().replace("_", "-"): each["Version"] for each in found}
    return Machine(
        architecture=platform.machine(),
        python=platform.python_version(),
        libc=" ".join(platform.libc_ver()),
        packages={name: versions[name] for name in sorted(versions.keys() - _INSTALLERS)},
    )


def _response(answer: Answer) -> Response:
    return Response(answer.body, answer.status, media_type="application/json")


def _behind_secret(app: ASGIApp, secret: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given, _, rest = scope["path"].removeprefix("/").partition("/")
        if hmac.compare_digest(given.encode(), secret.encode()):
            await app({**scope, "path": f"/{rest}"}, receive, send)
        else:
            await _response(failure(404, "not found"))(scope, receive, send)

    return guarded
