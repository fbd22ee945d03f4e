"""A policy as its author wrote it: the functions and settings of a `policy.py`."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from kinitro import rl_interface
from kinitro.errors import KinitroError, first_problem, one_line
from kinitro.miner.calling import PolicyError, report
from kinitro.miner.original import functions_of
from kinitro.protocol import MAX_HISTORY

_PARAMETERS = {
    "reset": ("episode",),
    "act": ("obs", "episode"),
    "act_batch": ("observations", "episodes"),
}


class Definition(BaseModel):
    """A policy's functions and settings. Only a `RobotPolicy` has the two hooks."""

    model_config = ConfigDict(frozen=True, strict=True, populate_by_name=True)

    reset: Callable[..., Any] | None = None
    act: Callable[..., Any] | None = None
    act_batch: Callable[..., Any] | None = None
    is_loaded: Callable[[], Any] | None = None
    on_shutdown: Callable[[], Any] | None = None
    concurrency: PositiveInt = Field(
        default_factory=lambda given: 1 if given.get("act_batch") is None else 64,
        le=4096,
        validation_alias="CONCURRENCY",
    )
    history: PositiveInt = Field(default=1, le=MAX_HISTORY, validation_alias="HISTORY")
    max_batch: PositiveInt = Field(default=64, validation_alias="MAX_BATCH")
    # Far longer than a simulator may take over a chunk: only abandoned episodes must expire.
    expiry_seconds: float = Field(default=24 * 3600, gt=0, validation_alias="EXPIRY_SECONDS")
    max_request_mib: PositiveInt = Field(
        default_factory=lambda given: 64 * given.get("history", 1),
        validation_alias="MAX_REQUEST_MIB",
    )

    @model_validator(mode="after")
    def _callable_as_documented(self) -> Self:
        if self.act is None and self.act_batch is None:
            raise ValueError("it defines no function act(obs, episode), nor a class RobotPolicy")
        for name, parameters in _PARAMETERS.items():
            if (function := getattr(self, name)) is not None:
                try:
                    inspect.signature(function).bind(*parameters)
                except TypeError:
                    raise ValueError(f"write it as {name}({', '.join(parameters)})") from None
        return self


def load(path: Path) -> Definition:
    """Import a policy's file. Its folder's modules can be imported from it."""
    sys.path.insert(0, str(path.resolve().parent))
    sys.modules["rl_interface"] = rl_interface
    # Under its own name, so that a checkpoint pickled with its classes loads.
    name = path.stem if path.stem not in sys.modules else f"_policy_{path.stem}"
    found = importlib.util.spec_from_file_location(name, path)
    if found is None or found.loader is None:
        raise KinitroError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    # A checkpoint that was saved by `python policy.py` names its classes under this one.
    sys.modules["__main__"] = module
    try:
        found.loader.exec_module(module)
        given = _globals_of(vars(module))
    except SystemExit as stop:  # The author's own refusal, which needs no traceback.
        reason = stop.code if isinstance(stop.code, str) else f"it exited with {stop.code or 0}"
        raise PolicyError(f"{path.name} could not be loaded: {one_line(reason)}") from None
    except Exception as error:
        problem = f"{path.name} could not be loaded: {report(error)}"
        raise PolicyError(problem + _hint(error, path)) from None
    try:
        return Definition.model_validate(given)
    except ValidationError as error:
        raise KinitroError(f"{path.name}: {first_problem(error)}") from None


def _globals_of(namespace: dict[str, Any]) -> dict[str, Any]:
    """Pick a module's functions and upper-case settings, or else use its `RobotPolicy`."""
    settings = [field.validation_alias for field in Definition.model_fields.values()]
    given = {name: value for name, value in namespace.items() if name in (*_PARAMETERS, *settings)}
    if "RobotPolicy" in namespace and given.keys().isdisjoint({"act", "act_batch"}):
        return given | functions_of(namespace["RobotPolicy"]())
    return given


def _hint(error: Exception, path: Path) -> str:
    if isinstance(error, ModuleNotFoundError):
        return ". List its package in requirements.txt"
    if isinstance(error, AttributeError) and str(error).startswith("Can't get attribute"):
        return f". Import that class in {path.name} before the checkpoint is loaded"
    return ""
