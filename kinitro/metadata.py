"""A family's `metadata.json`: the one place where facts about it stand."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from kinitro.errors import KinitroError, first_problem, nearest, one_line

STAGED_METADATA = "kinitro-family.json"
"""Where a staged context keeps its `StagedFamily`."""
STAGED_METADATA_VARIABLE = "KINITRO_STAGED_FAMILY"
"""Names that file under `kinitro env python`, which may import a checkout's package."""

MAX_FILE_BYTES = 1 << 20
MAX_TASKS = 10_000

Model = TypeVar("Model", bound=BaseModel)
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Rate = Annotated[float, Field(ge=0, le=1)]
TaskName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
RateName = Literal["expert_at_least", "idle_at_most", "random_at_most"]


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise ValueError(one_line(f"{name!r} is listed twice"))
    return names


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _knows_each_key(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and cls.model_config["extra"] == "forbid":
            for key in sorted(fields.keys() - cls.model_fields.keys()):
                raise ValueError(f"unknown key {key[:60]!r}. {nearest(key[:60], cls.model_fields)}")
        return fields


class Deadlines(_Section):
    action: Seconds = Field(default=60, description="For the policy to answer one /act.")
    warmup: Seconds = Field(default=600, description="For /reset, and for the first /act.")
    simulator: Seconds = Field(default=60, description="For one call into the simulator.")


class Resources(_Section):
    cpus: float = Field(default=1, gt=0)
    memory_mb: PositiveInt = Field(default=2048, description="For one episode at a time.")
    gpus: int = Field(default=0, ge=0)


class Rates(_Section):
    """Success rates that `kinitro env check` holds the built-in policies to, on each id."""

    expert_at_least: Rate | None = None
    idle_at_most: Rate = 0.05
    random_at_most: Rate = 0.05


class BlindRate(_Section):
    """The best measured result on one task of the built-in policies that observe nothing."""

    policy: str
    successes: NonNegativeInt
    episodes: PositiveInt

    @property
    def rate(self) -> float:
        return self.successes / self.episodes

    @model_validator(mode="after")
    def _is_a_rate(self) -> Self:
        if self.successes > self.episodes:
            raise ValueError(f"{self.successes} successes in only {self.episodes} episodes")
        return self


class Baselines(Rates):
    blind: dict[TaskName, BlindRate] = Field(
        default={}, description="Measured with the default options and horizon."
    )
    tasks: dict[TaskName, dict[RateName, Rate]] = Field(
        default={}, description="The rates in which a task differs from the rest."
    )

    def of(self, task: str) -> Rates:
        return Rates.model_validate(
            {**self.model_dump(exclude={"tasks", "blind"}), **self.tasks.get(task, {})}
        )


class Metadata(_Section):
    name: str = Field(description="A title for people. Ids use the folder's name.")
    description: str = ""
    version: PositiveInt = Field(default=1, description="Raised whenever behaviour changes.")
    tasks: Annotated[list[TaskName], AfterValidator(_distinct)] = []
    python: str = Field(default=">=3.11", description="For the process runtime, as uv takes it.")
    max_timesteps: PositiveInt = 500
    deadlines: Deadlines = Deadlines()
    replay: Literal["exact", "tolerant"] = "exact"
    resources: Resources = Resources()
    baselines: Baselines = Baselines()
    constant_channels: list[str] = Field(
        default=[], description="Proprio channels and cameras that rightly may never change."
    )
    summary_metrics: list[Annotated[str, Field(pattern=r"^\w+$")]] = Field(
        default=[], description="Numeric metrics whose means stand beside the success rate."
    )
    public_state: list[str] = Field(
        default=[], description="Channels and keys of `extra` that rightly copy from the state."
    )

    @model_validator(mode="after")
    def _baselines_name_tasks(self) -> Self:
        for key, named in ("tasks", self.baselines.tasks), ("blind", self.baselines.blind):
            if unknown := named.keys() - set(self.tasks):
                task = min(unknown)
                raise ValueError(f"baselines.{key}: no task {task!r}. {nearest(task, self.tasks)}")
        return self


class MetadataFile(Metadata):
    """With the limits on a family's own file. A stored run is not held to them."""

    tasks: Annotated[
        list[Annotated[TaskName, Field(max_length=200)]],
        Field(max_length=MAX_TASKS),
        AfterValidator(_distinct),
    ] = []
    python: str = Field(default=Metadata.model_fields["python"].default, pattern=r"^\PC+$")


class HandWrittenMetadata(MetadataFile):
    """Written for another loader. Its other keys, and a version like "1.0.2", are its own."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _without_its_own_version(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and not isinstance(fields.get("version", 1), int):
            return {name: value for name, value in fields.items() if name != "version"}
        return fields


class StagedFamily(_Section):
    """A family's facts as they travel, in a staged context and in an image's label."""

    family: str
    metadata: Metadata
    digest: str = Field(description="SHA-256 of the staged files.")

    @property
    def env_ids(self) -> list[str]:
        return [f"{self.family}/{task}" for task in self.metadata.tasks]


def read_json_file(path: Path, model: type[Model], limit: int = MAX_FILE_BYTES) -> Model:
    """Read a file that a person saved. An error names the file and the place in it."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise ValueError(f"the file is larger than {limit >> 20} MiB")
        text = content.decode("utf-8-sig")
        document = model.model_validate_json(text)
        # Of a key that stands twice, pydantic takes the last without a word.
        json.loads(text, object_pairs_hook=lambda pairs: _distinct([key for key, _ in pairs]))
        return document
    except OSError as error:
        raise KinitroError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise KinitroError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from error
    except ValidationError as error:
        raise KinitroError(f"{path}: {first_problem(error)}") from error
    except ValueError as error:
        raise KinitroError(f"{path}: {error}") from error
