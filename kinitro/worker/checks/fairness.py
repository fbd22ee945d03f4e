"""A policy learns nothing that it should not, and no action of its own upsets the simulator."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from kinitro.results import UNSCORED_FAULTS
from kinitro.rl_interface import Action, ProprioKeys
from kinitro.spec import ActionSpec
from kinitro.worker.checks.observations import numbers_in
from kinitro.worker.checks.outcome import Failed
from kinitro.worker.checks.subject import Subject, scene_seed
from kinitro.worker.checks.traces import as_bytes

if TYPE_CHECKING:
    from kinitro.worker.actor import Actor

_SCENES = 6
_FLOAT32 = 1e-6
# A robot's own sensors rightly report parts of the state.
_SENSORS = {name for key, name in vars(ProprioKeys).items() if key.isupper()}
_ODD_TEXT = 'é{"\\\n 1e999 ;'


def seed_is_not_sent(subject: Subject) -> str:
    for index in range(_SCENES):
        seed = scene_seed(index)
        # Simulators often cut a seed down to fit an older generator.
        forms = {seed, seed % 2**32, seed % 2**31, seed % (2**31 - 1), seed % (2**32 - 1)}
        words = [text.encode() for form in forms for text in (str(form), f"{form:x}")]
        for episode, observation in subject.watch(index, "random", steps=3, images=False):
            sent = {"the spec": episode.spec.model_dump()} | {
                f"{kind} {name!r}": value
                for kind in ("proprio", "extra")
                for name, value in getattr(observation, kind).items()
            }
            for name, value in sent.items():
                numbers = numbers_in(value)[:, None]
                if np.isclose(numbers, [float(form) for form in forms], _FLOAT32).any() or any(
                    word in as_bytes(value) for word in words
                ):
                    raise Failed(
                        f"{name} holds the seed, from which a policy could rebuild the scene. "
                        "Take it out"
                    )
    return "the seed is in no observation, nor in the spec"


def state_is_not_sent(subject: Subject) -> str:
    """A number gives the state away if it varies, and is always one of the state's own."""
    values: dict[tuple[str, str, int], set[float]] = defaultdict(set)
    cleared: set[tuple[str, str, int]] = set()
    for episode, observation in subject.tour(images=False):
        env = episode.env
        state = np.sort(np.append(env.privileged_state(), env.state()))
        sent = {("extra", name): value for name, value in observation.extra.items()} | {
            ("proprio", name): value
            for name, value in observation.proprio.items()
            if name not in _SENSORS
        }
        for (kind, name), value in sent.items():
            numbers = numbers_in(value)
            slack = _FLOAT32 * np.abs(numbers)
            known = state.searchsorted(numbers + slack, "right") > state.searchsorted(
                numbers - slack
            )
            cleared.update((kind, name, place) for place in np.flatnonzero(~known).tolist())
            for place, number in enumerate(numbers.tolist()):
                values[kind, name, place].add(number)
    public = subject.metadata.public_state
    for (kind, name, place), seen in values.items():
        if len(seen) > 2 and (kind, name, place) not in cleared and name not in public:
            raise Failed(
                f"{kind} {name!r} copies numbers from the simulator's state. Take it out, or "
                'list it under "public_state" in metadata.json if the policy is meant to know'
            )
    besides = "".join(f" and {name!r}" for name in public)
    return f"no state is sent beyond the robot's own sensors{besides}"


def invalid_actions_are_refused(subject: Subject) -> str:
    spec = subject.open(images=False).spec.action
    if not (spec.continuous or spec.discrete or spec.extra):
        raise Failed("the spec has no action channel. Declare each one that step() reads")
    actions = dict(_invalid(spec))
    for name, action in actions.items():
        extra = _replay(subject, [action])["extra"]
        if extra["fault"] != "policy" or extra["timesteps"]:
            raise Failed(
                f"an action with {name} reached the simulator. "
                "Use a plain ActionSpec, and leave its admit() and the Actor's replay() alone"
            )
    return f"{len(actions)} kinds of invalid action are refused"


def valid_actions_are_taken(subject: Subject) -> str:
    actions = dict(_extreme(subject.open(images=False).spec.action))
    for name, action in actions.items():
        result = _replay(subject, [action] * 3)
        if result["extra"]["fault"] in UNSCORED_FAULTS:
            raise Failed(
                f"an action with {name} fits the spec, but: {result['error']}. "
                "Have step() cope with it, or narrow the spec"
            )
    return f"{len(actions)} extreme but valid actions are taken"


def _replay(subject: Subject, actions: list[Action]) -> dict[str, Any]:
    actor = cast("Actor", subject.bench)
    options = subject.options.model_dump(mode="json")
    return actor.replay(subject.env_id, scene_seed(0), options, actions)


def _changed(spec: ActionSpec, kind: str, **channels: Any) -> Action:
    """The idle action with some channels replaced; None leaves one out."""
    action = spec.idle()
    merged = getattr(action, kind) | channels
    return action.model_copy(
        update={kind: {name: value for name, value in merged.items() if value is not None}}
    )


def _invalid(spec: ActionSpec) -> Iterator[tuple[str, Action]]:
    yield "an unknown channel", _changed(spec, "continuous", no_such_channel=[0.0])
    wrong: list[tuple[str, str, str, Any]] = []
    for name, channel in spec.continuous.items():
        [length] = channel.shape
        wrong += [
            ("continuous", name, "too long", [0.0] * (length + 1)),
            ("continuous", name, "too short", [0.0] * (length - 1)),
            ("continuous", name, "NaN", [math.nan] * length),
            ("continuous", name, "infinite", [math.inf] * length),
        ]
    for name, choice in spec.discrete.items():
        wrong += [("discrete", name, f"at {index}", index) for index in (-1, len(choice.labels))]
    for name, text in spec.extra.items():
        wrong += [("extra", name, "too long", "x" * (text.max_length + 1))]
    for kind, channels in vars(spec).items():
        wrong += [(kind, name, "missing", None) for name, each in channels.items() if each.required]
    for kind, name, fault, value in wrong:
        yield f"{name!r} {fault}", _changed(spec, kind, **{name: value})


def _extreme(spec: ActionSpec) -> Iterator[tuple[str, Action]]:
    for name, channel in spec.continuous.items():
        for side, bound in zip(("lower", "upper"), channel.bounds, strict=True):
            values = channel.clip([each if math.isfinite(each) else 0.0 for each in bound])
            yield f"{name!r} at its {side} bound", _changed(spec, "continuous", **{name: values})
    for name, choice in spec.discrete.items():
        for index, label in list(enumerate(choice.labels))[-32:]:
            yield f"{name!r} set to {label!r}", _changed(spec, "discrete", **{name: index})
    for name, text in spec.extra.items():
        nonsense = (_ODD_TEXT * text.max_length)[: text.max_length]
        yield f"nonsense in {name!r}", _changed(spec, "extra", **{name: nonsense})
    for kind, channels in vars(spec).items():
        for name in (name for name, each in channels.items() if not each.required):
            yield f"the optional {name!r} left out", _changed(spec, kind, **{name: None})
