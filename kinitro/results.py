"""What a worker answers: its health, and the result of an episode."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_serializer
from pydantic_core.core_schema import SerializerFunctionWrapHandler

from kinitro.errors import Blame, one_line
from kinitro.metadata import Rate, StagedFamily
from kinitro.spec import Spec

PROTOCOL_VERSION = 2
"""Of the worker protocol. `/health` reports it."""

STAGED_FILES_DIGEST = "kinitro-files.sha256"
"""Where a staged context keeps the digest of the family's own files, beside `env.py`."""

SERVER_PACKAGES = frozenset(
    {
        *("annotated-doc", "annotated-types", "anyio", "click", "fastapi", "h11", "httptools"),
        *("idna", "msgpack", "opentelemetry-api", "orjson", "pydantic", "pydantic-core"),
        *("sniffio", "starlette", "typing-extensions", "typing-inspection", "uvicorn"),
        "websockets",
    }
)
"""These only carry a worker's messages, so their versions are no part of a family's identity."""

UNSCORED_FAULTS: tuple[Blame, ...] = ("environment", "platform")
"""Those that are not the policy's doing. They are retried, and never count."""

Metrics = dict[str, Any]
RecordedAction = dict[str, Any]
StepMask = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]


class Details(BaseModel):
    """A result's `extra`. A hand-written Actor may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    env_id: str
    task_id: int
    seed: int
    timesteps: int = Field(default=0, ge=0)
    total_reward: FiniteFloat = 0.0
    fault: Blame | None = None
    finished: bool = Field(default=True, description="False if the episode was cut short.")
    crashed: bool = Field(default=False, description="A policy fault that broke the simulator.")
    trajectory_sha256: str | None = None
    version: int | None = Field(default=None, description="The family's version.")
    privileged: bool = False
    metrics: Metrics = Field(default={}, description="The environment's own, at the last step.")
    seconds: dict[str, FiniteFloat] = Field(default={}, description="Wall time for each phase.")
    actions: list[RecordedAction] | None = Field(default=None, description="With `record`.")
    observed_steps: StepMask | None = Field(
        default=None, description="In hexadecimal. Bit N is set if step N was observed."
    )
    outage: bool = Field(
        default=False,
        description="A failure to reach the policy before it was sent an observation.",
    )
    timed_out: bool = Field(default=False, description="A policy fault from a missed deadline.")
    started_at: str | None = Field(default=None, description="Set by the host: ISO 8601, UTC.")
    ended_at: str | None = Field(default=None, description="Set by the host: ISO 8601, UTC.")
    policy_concurrency: int | None = Field(
        default=None, description="Set by the host: the most episodes the server had at once."
    )
    fault_retries: int = Field(
        default=0, description="Set by the host: times that --retry-faults played it again."
    )


class EpisodeResult(BaseModel):
    task_name: str
    score: Rate
    success: bool
    time_taken: FiniteFloat
    error: str | None = None
    extra: Details

    @classmethod
    def faulted(cls, blame: Blame, error: str, time_taken: float, extra: Details) -> Self:
        """The result of an episode that ended early. It scores zero."""
        return cls(
            task_name=f"robotics:{extra.env_id}",
            score=0.0,
            success=False,
            time_taken=time_taken,
            error=one_line(error),
            extra=extra.model_copy(update={"fault": blame, "finished": False}),
        )

    @model_serializer(mode="wrap")
    def _omit_absent(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        document: dict[str, Any] = serialize(self)
        if self.error is None:
            document.pop("error", None)
        if self.extra.actions is None:
            document["extra"].pop("actions", None)
        return document


class Description(Spec):
    """What `describe()` returns: a spec, and how it came about."""

    env_id: str
    options: dict[str, Any] = Field(description="Every option's value, defaults included.")
    options_schema: dict[str, Any]
    has_expert: bool
    built_in_policies: list[str] = Field(default=[], description="Those that can play this id.")


class Machine(BaseModel):
    """What a trajectory depends on besides the family's own files."""

    architecture: str
    python: str
    libc: str
    packages: dict[str, str]


class BehaviourVersions(BaseModel):
    """Versions of the platform's parts that decide an episode. The defaults are 0.1.0's."""

    model_config = ConfigDict(frozen=True)

    episode_loop: int = 1
    renderer: int = 1


BEHAVIOUR = BehaviourVersions(episode_loop=1, renderer=1)
"""Raise one when the same actions give another observation, trajectory or score.

Runs from before and after then cannot be compared. `tests/golden` fails until it is raised.
"""


class WorkerHealth(BaseModel):
    """A worker's answer to `/health`."""

    status: str = "ok"
    protocol_version: int
    staged: StagedFamily
    platform_loop: bool = Field(description="False for a hand-written `evaluate()`.")
    machine: Machine
    behaviour: BehaviourVersions = BehaviourVersions()
    files_digest: str | None = Field(default=None, description="Of the family's own files.")
    file_options: list[str] = Field(description="The options whose values travel by content.")
    slots: int = Field(description="Calls that it runs at once. More wait their turn.")
    busy: int

    @property
    def build(self) -> object:
        """Equal for workers that are promised to give the same trajectories."""
        return self.staged.digest, self.machine.architecture, self.machine.packages
