"""What the episode loop asks of a policy server, whichever protocol it speaks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from kinitro.errors import PolicyFault, one_line
from kinitro.protocol import Health, TaskConfig
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.policies.endpoint import Endpoint

DRAIN_SECONDS = 3.0
LOCAL_FAULT_SECONDS = 3600.0
"""How long one step waits for this machine's network to come back."""


def require_ready(health: Health) -> None:
    if not health.model_loaded:
        raise PolicyFault("/health says that its model is not loaded yet")
    if not health.authorized:
        raise PolicyFault("its token is missing or wrong (see --policy-token)")


class Client(ABC):
    """Plays one episode at a time: `health`, `reset`, `act` for each observation, then `end`.

    An `allowance` is the seconds that a call may wait. Anything unexpected is a `PolicyFault`.
    """

    endpoint: Endpoint
    has_sent_observation = False
    """Whether any part of one has left this process since `health`, even if it was refused."""

    @abstractmethod
    def health(self, allowance: float) -> Health:
        """Begin an episode: look the host up, for the only time in it, and greet the server."""

    @abstractmethod
    def reset(self, config: TaskConfig, spec: Spec, allowance: float) -> None: ...

    @abstractmethod
    def encode(
        self, observation: Observation, step: int | None = None, history: Sequence[Observation] = ()
    ) -> bytes:
        """The request for `act`. Making it is our time, and not the policy's."""

    @abstractmethod
    def act(self, request: bytes, allowance: float, queue_allowance: float = 0.0) -> list[Action]:
        """Get an action or a chunk.

        A reply may be `queue_allowance` seconds late if the server says that the policy's own
        time was within the deadline. Give that only for a server which Kinitro itself runs.
        """

    @abstractmethod
    def end(self, bound: float) -> None:
        """Leave the server ready for its next episode. The score is settled, so nothing raises."""

    @abstractmethod
    def close(self) -> None: ...

    def _fault(self, problem: str, kind: type[PolicyFault] = PolicyFault) -> PolicyFault:
        # Struck out first, since clipping could leave half a secret.
        return kind(one_line(self.endpoint.redact(problem)))
