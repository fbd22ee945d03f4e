"""Writes docs/schemas from the models that do the checking: `python scripts/schemas.py`."""

import json
from pathlib import Path

from pydantic import BaseModel

from kinitro import protocol
from kinitro.miner.openapi import openapi
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.policies.mapping import ServerMapping

FOLDER = Path(__file__).parents[1] / "docs/schemas"
MODELS: dict[str, type[BaseModel]] = {
    "health": protocol.Health,
    "reset-request": protocol.ResetRequest,
    "reset-reply": protocol.ResetReply,
    "act-request": protocol.ActRequest,
    "act-reply": protocol.ActReply,
    "end-request": protocol.EndRequest,
    "observation": Observation,
    "action": Action,
    "spec": Spec,
    "mapping": ServerMapping,
}


def schemas() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    documents = {name: dialect | model.model_json_schema() for name, model in MODELS.items()}
    documents["openapi"] = openapi()
    return {f"{name}.json": json.dumps(each, indent=2) + "\n" for name, each in documents.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        (FOLDER / name).write_text(text)
