"""The methods that a worker offers, written once for every family."""

import logging
import math
import time
from contextlib import closing
from typing import Any

from pydantic import PositiveInt, validate_call

from kinitro.errors import Blame, EnvironmentFault, Fault, PolicyTimeout, UsageError
from kinitro.metadata import Seconds
from kinitro.protocol import TaskConfig
from kinitro.results import Description, Details, EpisodeResult, StepMask
from kinitro.rl_interface import Action
from kinitro.worker.checks import Checking
from kinitro.worker.episode import Episode, Limits, Policy, play, visible_spec
from kinitro.worker.filming import Filming
from kinitro.worker.policies.client import Client
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.local import (
    BUILT_IN,
    BuiltInName,
    Recording,
    Watched,
    built_in_policies,
)
from kinitro.worker.policies.mapping import ServerMapping
from kinitro.worker.policies.remote import RemotePolicy, open_client
from kinitro.worker.workbench import Seed

log = logging.getLogger("kinitro.worker")
_PROBE_SECONDS = 10.0


class Actor(Checking, Filming):
    """A family's `env.py` subclasses this as `Actor` and sets `environment`.

    An instance plays one episode at a time. The server gives each its own process.
    """

    _client: tuple[object, Client] | None = None

    def list_environments(self) -> list[str]:
        return self._family.env_ids

    @validate_call
    def describe(
        self,
        env_id: str | None = None,
        options: dict[str, Any] | None = None,
        start_cameras: bool = False,
    ) -> dict[str, Any]:
        """The spec of `env_id` under `options`, with the facts that a run records."""
        env_id = self._checked_id(env_id)
        env = self._open(env_id, self._checked_options(options), start_cameras)
        return Description(
            **dict(visible_spec(env, images=True)),
            env_id=env_id,
            options=env.options.model_dump(mode="json"),
            options_schema=env.options_type.model_json_schema(),
            has_expert=env.has_expert(),
            built_in_policies=built_in_policies(env),
        ).model_dump(mode="json")

    @validate_call
    def probe_policy(
        self,
        base_url: str,
        policy_headers: dict[str, str] | None = None,
        policy_mapping: ServerMapping | None = None,
    ) -> dict[str, Any]:
        """A policy server's `/health`, as it answers from here."""
        with closing(self._connect(base_url, policy_headers, policy_mapping)) as client:
            return client.health(_PROBE_SECONDS).model_dump()

    @validate_call
    def sample_observations(
        self,
        env_id: str,
        seed: Seed,
        count: PositiveInt,
        options: dict[str, Any] | None = None,
        use_images: bool = True,
    ) -> list[dict[str, Any]]:
        """What a policy would see in the first steps, played by the expert or at random."""
        details = Details(env_id=self._checked_id(env_id), task_id=0, seed=seed)
        limits = Limits.of(self._family.metadata, count)
        player = Watched(BUILT_IN["expert" if self.environment.has_expert() else "random"](seed))
        if error := self._run(details, options, player, limits, use_images, False).get("error"):
            raise EnvironmentFault(error)
        return player.seen

    @validate_call
    def evaluate(
        self,
        task_id: Seed,
        seed: Seed | None = None,
        env_id: str | None = None,
        base_url: str | None = None,
        policy: BuiltInName | None = None,
        model: str | None = None,
        max_timesteps: PositiveInt | None = None,
        action_timeout: Seconds | None = None,
        use_images: bool = True,
        timeout: Seconds | None = None,
        options: dict[str, Any] | None = None,
        policy_seed: Seed = 0,
        policy_headers: dict[str, str] | None = None,
        record: bool = False,
        attempt_id: str | None = None,
        warmup_timeout: Seconds | None = None,
        policy_mapping: ServerMapping | None = None,
        policy_trusted: bool = False,
        pauses_url: str | None = None,
    ) -> dict[str, Any]:
        """Play one episode. `model` is affinetes' label, and `attempt_id` is the server's."""
        env_id = self._checked_id(env_id)
        player: Policy
        if base_url is not None and policy is None:
            if policy_mapping and self._checked_options(options).prompt is not None:
                policy_mapping = policy_mapping.model_copy(update={"prompts": {}})
            client = self._connect(base_url, policy_headers, policy_mapping, pauses_url)
            player = RemotePolicy(client, TaskConfig.of(env_id, policy_seed), policy_trusted)
        elif policy is not None and base_url is None:
            player = BUILT_IN[policy](policy_seed)
        else:
            raise UsageError("give either base_url or policy")
        overrides = {"action": action_timeout, "warmup": warmup_timeout}
        usual = Limits.of(self._family.metadata, max_timesteps)
        deadlines = usual.deadlines.model_copy(
            update={name: value for name, value in overrides.items() if value is not None}
        )
        limits = Limits(usual.max_timesteps, deadlines, timeout or math.inf)
        details = Details(env_id=env_id, task_id=task_id, seed=task_id if seed is None else seed)
        return self._run(details, options, player, limits, use_images, record, policy)

    @validate_call
    def replay(
        self,
        env_id: str,
        seed: Seed,
        options: dict[str, Any] | None = None,
        actions: list[Action] | None = None,
        max_timesteps: PositiveInt | None = None,
        observe: bool = False,
        use_images: bool = True,
        record: bool = False,
        observed_steps: StepMask | None = None,
    ) -> dict[str, Any]:
        """Play recorded actions, and return what `evaluate` does.

        Nothing is rendered unless `observe`. Then every step is, or those of `observed_steps`.
        """
        details = Details(env_id=self._checked_id(env_id), task_id=0, seed=seed)
        limits = Limits.of(self._family.metadata, max_timesteps)
        recording = Recording(actions or [], observe, observed_steps)
        return self._run(details, options, recording, limits, use_images, record)

    def _run(
        self,
        details: Details,
        options: dict[str, Any] | None,
        policy: Policy,
        limits: Limits,
        images: bool,
        record: bool,
        built_in: BuiltInName | None = None,
    ) -> dict[str, Any]:
        began = time.monotonic()
        chosen = self._checked_options(options)
        details.version, details.privileged = self._family.metadata.version, chosen.privileged
        episode: Episode | None = None
        fault: tuple[Blame, str] | None = None
        try:
            env = self._open(details.env_id, chosen, images and policy.observes)
            if built_in is not None and built_in not in built_in_policies(env):
                raise UsageError(f"{details.env_id} has no {built_in} policy")
            details.seconds["load"] = time.monotonic() - began
            episode = Episode(env, limits, images, self._monitor)
            play(episode, policy, details.seed)
        except UsageError:
            raise
        except Fault as error:
            fault = error.blame, str(error)
            details.outage = error.blame != "environment" and policy.in_outage
            details.timed_out = isinstance(error, PolicyTimeout)
            if error.blame == "environment":
                log.exception("%s: environment fault", details.env_id)
        except Exception as error:
            log.exception("%s: platform fault", details.env_id)
            fault = "platform", f"the worker failed: {type(error).__name__}: {error}"
        if episode is not None:
            details.timesteps = len(episode.actions)
            details.total_reward = episode.total_reward
            details.trajectory_sha256 = episode.trajectory_sha256
            details.observed_steps = episode.observed_steps
            details.metrics = episode.metrics
            details.finished = episode.finished and fault is None
            details.seconds |= episode.seconds
        if record:
            details.actions = episode.actions if episode else []
        elapsed = time.monotonic() - began
        if episode is not None and fault is None:
            return EpisodeResult(
                task_name=f"robotics:{details.env_id}",
                score=episode.score,
                success=bool(episode.last.success),
                time_taken=elapsed,
                extra=details,
            ).model_dump()
        assert fault is not None
        blame, message = fault
        if blame != "policy" and not details.outage:
            self._env = None
        elif self._client is not None:
            message = self._client[1].endpoint.redact(message)
        return EpisodeResult.faulted(blame, message, elapsed, details).model_dump()

    def _connect(
        self,
        base_url: str,
        headers: dict[str, str] | None,
        mapping: ServerMapping | None = None,
        pauses_url: str | None = None,
    ) -> Client:
        key = (base_url, headers, mapping, pauses_url)
        if self._client is None or self._client[0] != key:
            if self._client is not None:
                self._client[1].close()
            self._client = key, open_client(Endpoint(base_url, headers, pauses_url), mapping)
        return self._client[1]
