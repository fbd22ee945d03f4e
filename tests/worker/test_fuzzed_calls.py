"""Schemathesis against a real worker: its own routes, and each method by its signature.

Every generated address is replaced by that of a loopback server of this module's, and the
simulator's process refuses to connect anywhere else.
"""

import base64
import inspect
import re
from collections import Counter
from typing import Annotated, Literal

import pytest
import schemathesis
from fastapi import FastAPI
from hypothesis import HealthCheck, Phase, given, settings
from pydantic import BaseModel, ConfigDict, Field, create_model
from schemathesis import GenerationMode

from kinitro import worker
from kinitro.rl_interface import Action
from tests.authoring.editing import edited_template
from tests.support.commands import served
from tests.support.policies import PolicyServer

METHODS = [
    name for name, _ in inspect.getmembers(worker.Actor, inspect.isroutine) if name[0] != "_"
]
FENCE = """
import sys
from kinitro.attachments import Attachment

def fence(event, arguments):
    if event == "socket.getaddrinfo":
        assert arguments[:2] == ("127.0.0.1", {port}), arguments

sys.addaudithook(fence)
CONTROL_HZ = 10"""
EDITS = [
    ('Pixels on each side.")', 'Pixels on each side.")\n    notes: Attachment | None = None'),
    ("le=1024", "le=64"),
    ("default=84", "default=48"),
    ("self.path_length = 0.0", "self.path_length = 0; (n := self.options.notes) and n.files()"),
]
# What a valid deadline, or actions that the spec refuses, are documented to lead to.
OUT_OF_TIME = re.compile(r"passed its limit|no (answer|reply)|within|in time")
MISFIT = re.compile(r"step \d+: (channel|unknown)")


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Inline(Closed):
    name: Literal["notes.txt", "notes/"]
    data: Literal["", base64.b64encode(b"PK\5\6" + bytes(18)).decode()]


class Options(Closed):
    privileged: bool = False
    prompt: str = ""
    image_size: int = Field(default=48, ge=48, le=64)
    notes: Inline | None = None


class Thrust(Closed):
    thrust: Annotated[list[float], Field(min_length=2, max_length=2)]


class Fitting(Closed):
    continuous: Thrust


# A signature says only `str` or `dict` of these, and few such values would get past the door.
NARROWED = {
    "env_id": Literal["myenv/reach", "myenv/park"],
    "options": Options,
    "actions": list[Fitting] | list[Action],
    "cameras": list[Literal["front"]],
    "name": Literal["loads", "reset", "spec", "invalid-actions"],
}


def operation(method):
    """`POST /<method>`, with a body made from the method's own parameters."""
    _, *parameters = inspect.signature(getattr(worker.Actor, method)).parameters.values()
    fields = {
        each.name: (
            NARROWED.get(each.name, each.annotation),
            ... if each.default is each.empty else each.default,
        )
        for each in parameters
    }
    arguments = create_model("Arguments", __base__=Closed, **fields)

    def route(body: arguments): ...

    app = FastAPI()
    app.post(f"/{method}")(route)
    return schemathesis.openapi.from_dict(app.openapi())[f"/{method}"]["POST"]


def kept_at_home(value, url, key=None):
    """No policy URL lacks "://", wherever in a call it stands."""
    if isinstance(value, dict):
        return {name: kept_at_home(each, url, name) for name, each in value.items()}
    if isinstance(value, list):
        return [kept_at_home(each, url) for each in value]
    return url if isinstance(value, str) and (key == "base_url" or "://" in value) else value


def test_no_address_but_ours_is_left():
    call = {"args": [0, "http://a"], "kwargs": {"base_url": "b", "policy": "idle"}}
    assert kept_at_home(call, "ours") == {
        "args": [0, "ours"],
        "kwargs": {"base_url": "ours", "policy": "idle"},
    }


@pytest.fixture(scope="module")
def policy():
    with PolicyServer(lambda *_: {"action": {"continuous": {"thrust": [0, 1]}}}) as server:
        yield server


@pytest.fixture(scope="module")
def target(tmp_path_factory, policy):
    fence = ("CONTROL_HZ = 10", FENCE.format(port=policy.server_port))
    metadata = {"max_timesteps": 3, "deadlines": {"action": 30, "warmup": 30}}
    folder = edited_template(tmp_path_factory.mktemp("fuzzed"), [*EDITS, fence], metadata)
    with served(folder, "--slots", 1) as started:
        started.http.timeout = 60
        yield started
        assert started.http.get("/health").json()["busy"] == 0
        assert started.evaluate("myenv/reach", policy="idle")["extra"]["fault"] is None


def judge(reply, method, arguments):
    assert reply.status_code < 500, reply.text
    answer = reply.json()
    if reply.status_code != 200:
        assert answer["status"] == "failed"
        assert answer["error"].isprintable()
    elif method in ("evaluate", "replay") and answer["result"]["extra"]["fault"]:
        error = answer["result"]["error"]
        deadlines = [arguments.get(f"{kind}timeout") for kind in ("", "action_", "warmup_")]
        hurried = any(each is not None and float(each) < 5 for each in deadlines)
        assert (hurried and OUT_OF_TIME.search(error)) or (
            method == "replay" and MISFIT.match(error)
        ), error


def fuzz(chosen, examples, send):
    """Counts the answers to valid bodies and to invalid ones, by whether the call was taken."""
    taken = Counter()
    for mode in GenerationMode:

        @settings(
            max_examples=examples, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
        )
        @given(chosen.as_strategy(generation_mode=mode))
        def run(case):
            if isinstance(case.body, dict | list | str | int | float | None):
                taken[send(case.body).status_code == 200] += 1

        run()
    return taken


def fuzz_method(target, policy, method, examples):
    def send(body):
        arguments = kept_at_home(body, policy.url)
        # Few generated calls would name exactly one player.
        if method == "evaluate" and isinstance(body, dict) and "task_id" in body:
            if arguments.get("base_url") is None:
                arguments["policy"] = arguments.get("policy") or "random"
            elif len(arguments) % 2:
                arguments |= {"policy": None, "policy_mapping": None}
        reply = target.http.post("/call", json={"method": method, "kwargs": arguments})
        judge(reply, method, arguments)
        return reply

    taken = fuzz(operation(method), examples, send)
    assert taken[True], "no call reached the method"
    assert taken[False], "no call was refused"


@pytest.mark.parametrize("method", ["evaluate", "describe", "replay", "film"])
def test_a_few_calls_of_the_main_methods(target, policy, method):
    fuzz_method(target, policy, method, 10)


@pytest.mark.proof
@pytest.mark.parametrize("method", METHODS)
def test_many_calls_of_every_method(target, policy, method):
    fuzz_method(target, policy, method, 300)


@pytest.mark.proof
@pytest.mark.parametrize("route", ["/call", "/{method}"])
def test_the_workers_own_schema(target, policy, route):
    schema = schemathesis.openapi.from_dict(target.http.get("/openapi.json").json())

    def send(body):
        reply = target.http.post(
            route.format(method="describe"), json=kept_at_home(body, policy.url)
        )
        judge(reply, None, {})
        return reply

    assert fuzz(schema[route]["POST"], 300, send)[False]
