"""What a run is to play. Every episode follows from the run's seed, its id and its index."""

import hashlib
import secrets
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from kinitro.metadata import Metadata, Seconds
from kinitro.results import SERVER_PACKAGES, BehaviourVersions, Machine

MAX_EPISODES = 10_000_000


def draw_seed() -> int:
    return secrets.randbits(128)


def commitment(seed: int) -> str:
    """SHA-256 of the seed in decimal: safe to publish before the run, and checkable after."""
    return hashlib.sha256(str(seed).encode()).hexdigest()


def _leading_bits(text: str, bits: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()) >> (256 - bits)


def scene_seed(run_seed: int, env_id: str, index: int) -> int:
    return _leading_bits(f"scene:{run_seed}:{env_id}:{index}", 63)


def policy_seed(env_id: str, index: int) -> int:
    """Leaves the run's seed out, so that a policy can learn nothing of it."""
    return _leading_bits(f"policy:{env_id}:{index}", 31)


class Slot(NamedTuple):
    """One planned episode of one entrant."""

    entrant: str
    env_id: str
    episode: int

    @property
    def family(self) -> str:
        return family_of(self.env_id)

    def __str__(self) -> str:
        return f"{self.env_id}#{self.episode}"


def family_of(env_id: str) -> str:
    return env_id.partition("/")[0]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class FamilyRecord(_Frozen):
    """One family's part of a plan, and exactly which version of it played."""

    env_ids: list[str]
    options: dict[str, Any]
    verifiable: bool = Field(description="False if the family runs an episode loop of its own.")
    digest: str | None = Field(description="Of the staged files.")
    image: str | None = Field(description="The image's id, if it ran in one.")
    metadata: Metadata | None
    machine: Machine | None
    behaviour: BehaviourVersions = BehaviourVersions()
    files_digest: str | None = Field(
        default=None, description="Of the family's own files. Runs up to 0.2.1 lack it."
    )
    golden: bool | None = Field(
        default=None, description="Whether it held to golden trajectories. None up to 0.2.1."
    )
    default_options: list[str] = Field(default=[], description="Those left at their defaults.")
    deadlines: tuple[Seconds, Seconds] | None = Field(
        default=None, description="Action and warm-up, if an earlier run's replace the metadata's."
    )

    @property
    def default_deadlines(self) -> tuple[float, float] | None:
        """The seconds for an action and for warm-up that hold where no flag sets them."""
        if self.deadlines or self.metadata is None:
            return self.deadlines
        return self.metadata.deadlines.action, self.metadata.deadlines.warmup

    @property
    def version(self) -> int | None:
        return self.metadata.version if self.metadata else None

    @property
    def summary_metrics(self) -> list[str]:
        return self.metadata.summary_metrics if self.metadata else []

    @property
    def privileged(self) -> bool:
        return bool(self.options.get("privileged"))

    def horizon(self, max_steps: int | None) -> int | None:
        own = self.metadata.max_timesteps if self.metadata else None
        return min(filter(None, [max_steps, own]), default=None)

    def build(self, beside: "FamilyRecord") -> dict[str, Any]:
        """List what must be the same as in `beside` for trajectories to be promised equal.

        An image may leave out a pinned package that nothing imports, so only shared ones count.
        """
        ours, theirs = (each.machine.packages if each.machine else {} for each in (self, beside))
        shared = sorted(ours.keys() & theirs.keys() - SERVER_PACKAGES)
        return {
            "version": self.version,
            "episode loop version": self.behaviour.episode_loop,
            "renderer version": self.behaviour.renderer,
            **self._content(beside),
            "architecture": self.machine and self.machine.architecture,
            **{f"package {name}": ours[name] for name in shared},
        }

    def _content(self, beside: "FamilyRecord") -> dict[str, str | None]:
        # An older run does not say whether there were golden trajectories, so the newer decides.
        if {self.golden, beside.golden} - {None} == {True}:
            return {}
        both = self.files_digest and beside.files_digest
        return {"content": self.files_digest if both else self.digest or self.image}

    def options_beside(self, beside: "FamilyRecord") -> dict[str, Any]:
        """List its options, less those that only it has and that were left at their defaults."""
        return {
            name: value
            for name, value in self.options.items()
            if name in beside.options or name not in self.default_options
        }


class Plan(_Frozen):
    seed: NonNegativeInt = Field(exclude=True, repr=False)
    episodes: PositiveInt = Field(description="For each id.")
    entrants: dict[str, str] = Field(description="Each one's name, and what it is.")
    families: dict[str, FamilyRecord]
    max_steps: PositiveInt | None = None
    action_timeout: Seconds | None = None
    warmup_timeout: Seconds | None = None
    images: bool = True

    @cached_property
    def env_ids(self) -> list[str]:
        return [env_id for family in self.families.values() for env_id in family.env_ids]

    @cached_property
    def _first_positions(self) -> dict[tuple[str, str], int]:
        pairs = ((entrant, env_id) for entrant in self.entrants for env_id in self.env_ids)
        return {pair: rank * self.episodes for rank, pair in enumerate(pairs)}

    @property
    def size(self) -> int:
        return len(self.entrants) * len(self.env_ids) * self.episodes

    @property
    def privileged(self) -> bool:
        return any(family.privileged for family in self.families.values())

    def problem(self) -> str | None:
        """Say what is wrong with a stored plan that no `kinitro eval` could have made."""
        if not 1 <= self.size <= MAX_EPISODES:
            return f"its plan has {self.size:,} episodes"
        if len(set(self.env_ids)) < len(self.env_ids):
            return "its plan lists an id twice"
        for name, family in self.families.items():
            if not family.env_ids or {family_of(each) for each in family.env_ids} != {name}:
                return f"the ids of {name} in its plan are not that family's"
        return None

    def horizon(self, family: str) -> int | None:
        """The most steps that an episode may take. `max_steps` only ever shortens it."""
        return self.families[family].horizon(self.max_steps)

    def deadlines(self, family: str) -> tuple[float | None, float | None]:
        """Give the seconds in force for an action and for warm-up: as given, or the family's."""
        action, warmup = self.families[family].default_deadlines or (None, None)
        return self.action_timeout or action, self.warmup_timeout or warmup

    def position(self, slot: Slot) -> int:
        """Its place in plan order: by entrant, then id, then index."""
        return self._first_positions[slot.entrant, slot.env_id] + slot.episode

    def slot(self, position: int) -> Slot:
        pair, episode = divmod(position, self.episodes)
        entrant, env = divmod(pair, len(self.env_ids))
        return Slot(list(self.entrants)[entrant], self.env_ids[env], episode)

    def scene_seed(self, slot: Slot) -> int:
        return scene_seed(self.seed, slot.env_id, slot.episode)

    def terms(self, beside: "Plan") -> dict[str, Any]:
        """Everything that a resumed run must share with its first part, by readable name."""
        terms: dict[str, Any] = {
            "seed commitment": commitment(self.seed),
            "--episodes": self.episodes,
            "--policy": list(self.entrants),
            "environments": self.env_ids,
            "--max-steps": self.max_steps,
            "images": self.images,
        }
        terms |= {
            f"{name}: --policy": source
            for name, source in self.entrants.items()
            if name in beside.entrants
        }
        for name, family in self.families.items():
            if (other := beside.families.get(name)) is None:
                continue
            # Limits are those in force, since a default may differ between releases.
            action, warmup = self.deadlines(name)
            own = {
                "horizon": self.horizon(name),
                "--action-timeout": action,
                "--warmup-timeout": warmup,
                **{f"option {key}": value for key, value in family.options_beside(other).items()},
                **family.build(other),
            }
            if None in (family.golden, other.golden):
                # These policies have changed since 0.2.1, in families whose version has not.
                changed = sorted({"expert", "random"}.intersection(self.entrants.values()))
                own |= {f"built-in policy {policy}": family.digest for policy in changed}
            terms |= {f"{name} {key}": value for key, value in own.items()}
        return terms


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    def brief(value: object) -> str:
        text = str(value)
        return text if len(text) <= 80 else f"{text[:45]}...{text[-32:]}"

    return [
        f"{key} was {brief(before.get(key))} and is now {brief(after.get(key))}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
