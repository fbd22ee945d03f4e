"""What all of an Actor's methods share: the family's facts, and its one loaded simulator."""

import gc
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, ValidationError

import kinitro
from kinitro.errors import EnvironmentFault, UsageError, first_problem, nearest
from kinitro.metadata import STAGED_METADATA, StagedFamily, read_json_file
from kinitro.spec import Spec
from kinitro.worker.contract import Environment, Options
from kinitro.worker.monitor import Monitor

Seed = Annotated[int, Field(ge=0, lt=2**64, strict=True)]
_CAMERA_START_SECONDS = 900.0


def staged_family() -> StagedFamily:
    """The family that this copy of the package was staged with."""
    return read_json_file(Path(kinitro.__file__).parent.parent / STAGED_METADATA, StagedFamily)


class Workbench:
    """Its own methods are private, since the server offers an Actor's public ones."""

    environment: ClassVar[type[Environment[Any]]]

    def __init__(self, family: StagedFamily | None = None, monitor: Monitor | None = None) -> None:
        self._family = family or staged_family()
        self._monitor = monitor or Monitor()
        self._env: Environment[Any] | None = None

    def _checked_id(self, env_id: str | None) -> str:
        known = self._family.env_ids
        if env_id is None:
            return known[0]
        if env_id not in known:
            raise UsageError(f"unknown environment {env_id!r}. {nearest(env_id, known)}")
        return env_id

    def _checked_options(self, options: dict[str, Any] | None) -> Options:
        options_type = self.environment.options_type
        for name in options or {}:
            if name not in options_type.model_fields:
                hint = nearest(name, options_type.model_fields)
                raise UsageError(f"{self._family.family} has no option {name!r}. {hint}")
        try:
            return options_type.model_validate(options or {})
        except ValidationError as error:
            raise UsageError(f"option {first_problem(error)}") from error

    def _open(self, env_id: str, options: Options, cameras: bool) -> Environment[Any]:
        """The simulator for a task. Only the latest is kept, which bounds memory."""
        task = env_id.partition("/")[2]
        self._monitor.enter("load", 0, self._family.metadata.deadlines.simulator)
        try:
            if self._env is not None and (self._env.task, self._env.options) != (task, options):
                self._close()
            if self._env is None:
                self._env = self._load(task, options)
            if cameras:
                self._monitor.enter("load", 0, _CAMERA_START_SECONDS)
                self._env.start_cameras()
        except UsageError:
            raise
        except Exception as error:
            raise EnvironmentFault(
                f"{env_id} failed to load: {type(error).__name__}: {error}"
            ) from error
        return self._env

    def _load(self, task: str, options: Options) -> Environment[Any]:
        env = self.environment(task, options)
        if not isinstance(getattr(env, "spec", None), Spec):
            raise TypeError(f"{type(env).__name__}.__init__ must set self.spec to a Spec")
        return env

    def _close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None
            gc.collect()
