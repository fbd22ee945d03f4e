"""The bodies of the policy server protocol, shared by its client and its servers."""

from typing import Annotated, Any, Self

import msgpack
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec

MAX_REPLY_BYTES = 1 << 20
MAX_CHUNK_LENGTH = 256
MAX_HISTORY = 64
JSON = "application/json"
MSGPACK = "application/msgpack"
TOKEN_VARIABLE = "KINITRO_POLICY_TOKEN"
POLICY_TIME_HEADER = "kinitro-policy-seconds"
"""In the kit's reply to `/act`: the policy's own time, without any wait for other episodes."""
DEADLINE_HEADER = "kinitro-deadline"
"""In `/act` to a kit that Kinitro runs: answer 408 once the policy's own time has passed this."""
RUN_HEADER = "kinitro-run"
"""In a worker's requests: the same for all episodes of a run, also after it is resumed."""

EpisodeId = Annotated[str, Field(max_length=256)] | Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Health(BaseModel):
    status: str = "ok"
    model_loaded: bool = True
    uptime_seconds: float = 0.0
    concurrency: PositiveInt | None = Field(
        default=None, description="Episodes that it keeps apart by `episode_id`. Absent: one."
    )
    encodings: list[str] = Field(
        default=["json"], description='With "msgpack" among them, `/act` is sent that.'
    )
    accepts_end: bool = Field(default=False, description="Whether to send it `/end`.")
    accepts_repeats: bool = Field(
        default=False, description="Whether it answers a repeated `step` from memory."
    )
    busy: bool = Field(default=False, description="Whether a call of the policy is running.")
    history: int = Field(
        default=1,
        ge=1,
        le=MAX_HISTORY,
        description="How many consecutive observations `/act` needs, counting the current one.",
    )
    authorized: bool = Field(
        default=True, description="False if the other calls would refuse these credentials."
    )


class TaskConfig(BaseModel):
    env_id: str
    env_name: str = Field(description="The family.")
    task_name: str
    seed: int = Field(ge=0, description="For the policy's own randomness. Not the scene's seed.")

    @classmethod
    def of(cls, env_id: str, seed: int) -> Self:
        family, _, task = env_id.partition("/")
        return cls(env_id=env_id, env_name=family, task_name=task, seed=seed)


class ResetRequest(BaseModel):
    task_config: TaskConfig
    spec: Spec


class ResetReply(BaseModel):
    status: str = "ok"
    episode_id: EpisodeId | None = None


class ActRequest(BaseModel):
    obs: Observation
    episode_id: EpisodeId | None = None
    step: NonNegativeInt | None = Field(
        default=None, description="Actions played so far. A resent request has the same number."
    )
    history: list[Observation] = Field(
        default=[],
        max_length=MAX_HISTORY - 1,
        description="The observations just before `obs`, one step apart and oldest first. "
        "There are fewer than were asked for in an episode's first steps.",
    )


class EndRequest(BaseModel):
    episode_id: EpisodeId


class EndReply(BaseModel):
    status: str = "ok"


class ActReply(BaseModel):
    """One action, or a chunk of them to play with no further request."""

    model_config = ConfigDict(
        json_schema_extra={
            "oneOf": [
                {"required": ["action"], "properties": {"action": {"type": "object"}}},
                {"required": ["actions"], "properties": {"actions": {"type": "array"}}},
            ]
        }
    )

    action: Action | None = None
    actions: (
        Annotated[list[Action], Field(min_length=1, max_length=MAX_CHUNK_LENGTH, fail_fast=True)]
        | None
    ) = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.action is None) == (self.actions is None):
            raise ValueError('expected either "action" or "actions"')
        return self

    @property
    def chunk(self) -> list[Action]:
        return [self.action] if self.action is not None else self.actions or []


class Refusal(BaseModel):
    """With a status of 400 or more."""

    detail: str


def unpack(data: bytes | bytearray, longest_list: int) -> Any:
    """Read a stranger's msgpack as plain data, or raise `ValueError`.

    Room for a list is made on its header's word, so nested headers need a bound of their own.
    """
    try:
        return msgpack.unpackb(data, max_array_len=longest_list, max_map_len=longest_list)
    except msgpack.StackError:
        raise ValueError("invalid msgpack: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"invalid msgpack: {str(error) or 'unknown type byte'}") from None


def reuse_large_buffers() -> None:
    """Stop glibc from returning each image's memory to the kernel, only to fault it in again.

    It keeps freed blocks up to the size of the largest one that it has unmapped (mallopt(3)).
    """
    bytes(16 << 20)
