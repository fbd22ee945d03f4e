"""An Actor as people write them for affinetes: its own loop, ids and HTTP calls."""

import json
import os
import urllib.request
from pathlib import Path

import numpy as np

from kinitro.rl_interface import Observation


class Actor:
    async def list_environments(self):
        return ["old/guess-v0", "old/overrated-v0"]

    async def evaluate(self, task_id, seed=None, env_id="old/guess-v0", base_url=None, **kwargs):
        np.random.seed(seed)
        observation = Observation(proprio={"offset": [np.random.rand()]})
        body = json.dumps({"obs": observation.to_payload()}).encode()
        request = urllib.request.Request(
            f"{base_url}/act", body, {"content-type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            answered = "action" in json.load(reply)
        return {
            "score": {"old/guess-v0": 1.0, "old/overrated-v0": 7.0}[env_id],
            "success": answered,
            "extra": {
                "given_seed": seed,
                "given_timeout": kwargs.get("action_timeout"),
                "greeting": os.environ.get("GREETING"),
                "author": json.loads(Path(__file__).with_name("metadata.json").read_bytes())[
                    "author"
                ],
            },
        }
