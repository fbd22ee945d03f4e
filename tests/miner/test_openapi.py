"""Schemathesis against the kit's server, from the document that the server publishes."""

from collections import Counter
from itertools import product

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import CHECKS, load_all_checks

from kinitro.miner import mock
from tests.miner.tools import kit

POSITIVE, NEGATIVE = GenerationMode.POSITIVE, GenerationMode.NEGATIVE
load_all_checks()
# No schema can say that an image's bytes fill its shape, so a body that fits may be refused.
CONFORMANCE = CHECKS.get_by_names(
    [
        "not_a_server_error",
        "status_code_conformance",
        "content_type_conformance",
        "response_schema_conformance",
    ]
)
QUICK = [("/reset", POSITIVE), ("/act", POSITIVE), ("/act", NEGATIVE)]
ALL = product(["/reset", "/act", "/end"], GenerationMode)


@pytest.mark.parametrize(
    ("path", "mode", "examples"),
    [
        *((*each, 10) for each in QUICK),
        *(pytest.param(*each, 150, marks=pytest.mark.proof) for each in ALL),
    ],
)
def test_every_answer_is_a_published_one_and_valid_bodies_reach_the_policy(path, mode, examples):
    calls, statuses = [], []

    def reset(_episode):
        calls.append("/reset")

    def act(obs, episode):
        calls.append("/act")
        return mock.act(obs, episode)

    with kit(reset=reset, act=act, concurrency=64) as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        schema.validate()
        schema["/health"]["GET"].Case().call_and_validate(checks=CONFORMANCE)
        episode_id = server.reset()
        calls.clear()

        @settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(schema[path]["POST"].as_strategy(generation_mode=mode), st.booleans())
        def send(case, stranger):
            if path == "/act" and isinstance(case.body, dict) and not stranger:
                case.body["episode_id"] = episode_id
            statuses.append(case.call_and_validate(checks=CONFORMANCE).status_code)

        send()
    print(Counter(statuses))
    assert (200 if mode is POSITIVE else 422) in statuses
    assert path == "/end" or calls.count(path) == statuses.count(200)
