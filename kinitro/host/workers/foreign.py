"""Calls a hand-written Actor, which has an `evaluate()` of its own, and checks what it returns."""

import re
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    FiniteFloat,
    StrictBool,
    TypeAdapter,
    ValidationError,
)

from kinitro.errors import KinitroError, UsageError, first_problem
from kinitro.host.workers.worker import Worker
from kinitro.metadata import Rate
from kinitro.results import Details, EpisodeResult

ONLY_TASK = "default"
"""The task of an Actor that names none."""
# If its Actor has no parameter for one of these, the run is as asked without it.
_DISPENSABLE = {"policy_seed", "policy_trusted", "pauses_url", "record", "env_id", "seed"}
_SET_BY_THE_HOST = {"env_id", "task_id", "seed", "version", "privileged", "outage", "fault_retries"}
_FLAGS = {
    "policy": "a built-in policy; give a policy's URL",
    "options": "-o",
    "max_timesteps": "--max-steps",
    "action_timeout": "--action-timeout",
    "warmup_timeout": "--warmup-timeout",
    "use_images": "--no-images",
    "policy_headers": "--policy-header",
}
# Every hand-written Actor with `**kwargs` can be expected to honour these.
_CUSTOMARY = {
    "task_id",
    "seed",
    "env_id",
    "base_url",
    "max_timesteps",
    "action_timeout",
    "use_images",
}


class _Listed(BaseModel):
    env_id: str = Field(validation_alias=AliasChoices("env_id", "id", "name"))


_IDS = TypeAdapter(list[str | _Listed])
_known_ids: WeakKeyDictionary[Worker, dict[str, str]] = WeakKeyDictionary()
_known_methods: WeakKeyDictionary[Worker, dict[str, str]] = WeakKeyDictionary()


class _Returned(BaseModel, strict=True):
    score: Rate
    success: StrictBool
    time_taken: FiniteFloat | None = None
    error: str | None = None
    extra: dict[str, Any] = {}


def actor_seed(seed: int) -> int:
    """A scene's seed, cut to what `np.random.seed` and a C `int` can take."""
    return seed % 2**31


async def evaluate_signature(worker: Worker) -> str:
    if (signature := (await _methods(worker)).get("evaluate")) is None:
        raise UsageError("this family's Actor has no evaluate()")
    return signature


async def own_ids(worker: Worker) -> dict[str, str]:
    """By task name, each id as the Actor spells it. Its prefix need not be the family's name."""
    if worker not in _known_ids:
        offered = "list_environments" in await _methods(worker)
        answer = await worker.call("list_environments") if offered else []
        try:
            ids = _IDS.validate_python(list(answer) if isinstance(answer, dict) else answer)
        except ValidationError as error:
            raise KinitroError(
                f"list_environments() must return a list of ids: {first_problem(error)}"
            ) from error
        spelt = [each if isinstance(each, str) else each.env_id for each in ids]
        tasks = [each.rpartition("/")[2] for each in spelt]
        if len(set(tasks)) < len(set(spelt)):
            tasks = [each.replace("/", ".") for each in spelt]
        _known_ids[worker] = dict(zip(tasks, spelt, strict=True))
    return _known_ids[worker]


async def _own_id(worker: Worker, env_id: str) -> str | None:
    task = env_id.partition("/")[2]
    return (await own_ids(worker)).get(task, None if task == ONLY_TASK else env_id)


async def _methods(worker: Worker) -> dict[str, str]:
    if worker not in _known_methods:
        methods = (await worker.client.get("/methods", 30)).json()["methods"]
        _known_methods[worker] = {each["name"]: each["signature"] for each in methods}
    return _known_methods[worker]


async def foreign_arguments(
    worker: Worker, arguments: dict[str, Any], deadlines: dict[str, float]
) -> dict[str, Any]:
    """The arguments that its signature takes. One that matters is never dropped in silence.

    It is given the `deadlines` that the run records, since its own defaults may be far shorter.
    """
    signature = await evaluate_signature(worker)
    own_id = await _own_id(worker, arguments["env_id"])
    takes = set(re.findall(r"[(,]\s*(\w+)", signature)) | (
        _CUSTOMARY if "**" in signature else set()
    )
    given = {name: value for name, value in arguments.items() if value not in (None, {})}
    given = {name: value for name, value in deadlines.items() if name in takes} | given
    given |= {"seed": actor_seed(given["seed"]), "env_id": own_id}
    if own_id is None:
        del given["env_id"]
    elif "env_id" not in takes and len(await own_ids(worker)) > 1:
        raise UsageError("this family lists several ids, but its evaluate() takes no env_id")
    if "use_images" not in takes and given.get("use_images"):
        del given["use_images"]
    if "seed" not in takes:
        given["task_id"] = given["seed"]
    for name in sorted(given.keys() - takes - _DISPENSABLE):
        raise UsageError(f"this family's own evaluate() does not take {_FLAGS.get(name, name)}")
    return {name: value for name, value in given.items() if name in takes}


def foreign_result(answer: object, planned: Details, elapsed: float) -> EpisodeResult:
    """An error that names no one at fault is the environment's: a zero must be the policy's own."""
    returned = _Returned.model_validate(answer)
    identity = planned.model_dump(include=_SET_BY_THE_HOST)
    identity["actor_seed"] = actor_seed(planned.seed)
    details = Details.model_validate(returned.extra | identity)
    time_taken = elapsed if returned.time_taken is None else returned.time_taken
    if returned.error or details.fault:
        error = returned.error or "the Actor reported a fault"
        return EpisodeResult.faulted(details.fault or "environment", error, time_taken, details)
    return EpisodeResult(
        task_name=f"robotics:{planned.env_id}",
        score=returned.score,
        success=returned.success,
        time_taken=time_taken,
        extra=details,
    )
