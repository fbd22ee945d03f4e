"""Turns what a policy returned into the body of a reply to `/act`."""

import math
from typing import Any

import orjson
from pydantic import ValidationError

from kinitro.errors import first_problem
from kinitro.miner.calling import PolicyError
from kinitro.protocol import MAX_CHUNK_LENGTH
from kinitro.rl_interface import Action, to_numpy
from kinitro.spec import Spec


def encode_actions(result: Any, spec: Spec | None) -> list[bytes]:
    """Check an action or a chunk, against `spec` if there is one. Return each action's JSON."""
    chunk = result if isinstance(result, list | tuple) else [result]
    if not 1 <= len(chunk) <= MAX_CHUNK_LENGTH:
        raise PolicyError(f"a chunk has 1 to {MAX_CHUNK_LENGTH} actions, got {len(chunk)}")
    try:
        return [orjson.dumps(vars(_checked(action, spec)), default=_as_list) for action in chunk]
    except (ValueError, TypeError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise PolicyError(f"the policy's action is invalid: {problem}") from None


def reply_body(actions: list[bytes]) -> bytes:
    if len(actions) == 1:
        return b'{"action":%b}' % actions[0]
    return b'{"actions":[%b]}' % b",".join(actions)


def _checked(action: object, spec: Spec | None) -> Action:
    if not isinstance(action, Action):
        raise TypeError(
            f"expected an Action, got {type(action).__name__}; return "
            "Action(continuous={...}) or Action.from_array(array, lengths)"
        )
    # A channel that was set after the action was made may still be a tensor.
    converted = Action(**vars(action))
    # The worker checks it too, but JSON would hand it a NaN as null.
    if spec is not None:
        spec.action.admit(converted)
    elif not all(math.isfinite(value) for row in converted.continuous.values() for value in row):
        raise ValueError(f"expected finite values, got {converted.continuous}")
    return converted


def _as_list(value: object) -> Any:
    """Convert an array in `extra`. orjson's own conversion takes only some dtypes and layouts."""
    array = to_numpy(value)
    if array.dtype.hasobject:
        raise TypeError
    return array.tolist()
