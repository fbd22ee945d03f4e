"""Turns what a policy returned into the body of a reply to `/act`."""

from typing import Any

import orjson

from kinitro.errors import InvalidAction
from kinitro.miner.calling import PolicyError
from kinitro.protocol import MAX_CHUNK_LENGTH
from kinitro.rl_interface import Action
from kinitro.spec import Spec


def encode_reply(result: Any, spec: Spec) -> tuple[bytes, int]:
    """Return the body, and the number of actions in it."""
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
            spec.action.admit(action)
        body = (
            {"action": vars(result)}
            if isinstance(result, Action)
            else {"actions": [*map(vars, chunk)]}
        )
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY), len(chunk)
    except (InvalidAction, TypeError) as error:
        raise PolicyError(f"the policy's action is invalid: {error}") from None
