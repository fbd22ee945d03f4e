"""The kit's server as an OpenAPI document, made from the models that check its bodies."""

import functools
from itertools import chain
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from kinitro import protocol
from kinitro.miner.original import PartialResetRequest

_BODIES: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    "/reset": (PartialResetRequest, protocol.ResetReply),
    "/act": (protocol.ActRequest, protocol.ActReply),
    "/end": (protocol.EndRequest, protocol.EndReply),
}
_REFUSALS = {
    "401": "The bearer token is missing or wrong.",
    "413": "The request is too large.",
    "422": "The request is not valid.",
}
_FAILURE = {"500": "The policy raised, or gave an invalid action."}
_OWN_REFUSALS = {
    "/reset": _FAILURE | {"503": "It plays one episode at a time, and another caller has that."},
    "/act": _FAILURE
    | {
        "404": "The episode is unknown, or has expired.",
        "409": "The step is neither the next one nor a repeat of the last.",
    },
    "/end": {},
}
_SCHEMAS = "#/components/schemas/{model}"


@functools.cache
def openapi() -> dict[str, Any]:
    models: list[type[BaseModel]] = [protocol.Health, protocol.Refusal, *chain(*_BODIES.values())]
    _, schemas = models_json_schema(
        [(each, "validation") for each in models], ref_template=_SCHEMAS
    )
    health = {"operationId": "health", "responses": {"200": _body(protocol.Health)}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Kinitro policy", "version": "1"},
        "paths": {"/health": {"get": health}} | {path: {"post": _post(path)} for path in _BODIES},
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _post(path: str) -> dict[str, Any]:
    request, reply = _BODIES[path]
    refusals = _REFUSALS | _OWN_REFUSALS[path]
    return {
        "operationId": path.lstrip("/"),
        "security": [{}, {"token": []}],
        "requestBody": _body(request) | {"required": True},
        "responses": {"200": _body(reply)}
        | {status: _body(protocol.Refusal, why) for status, why in sorted(refusals.items())},
    }


def _body(model: type[BaseModel], description: str = "") -> dict[str, Any]:
    schema = {"$ref": _SCHEMAS.format(model=model.__name__)}
    return {
        "description": description or model.__name__,
        "content": {protocol.JSON: {"schema": schema}},
    }
