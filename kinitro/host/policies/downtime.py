"""Tracks a policy's outages: when to try it again, and when to stop waiting."""

import time

DEFAULT_MAX_DOWNTIME = 300.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0


class Downtime:
    """Adds up one entrant's outages. Time spent waiting for a free worker is not counted."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.seconds = 0.0
        """Charged to the policy."""
        self.local_seconds = 0.0
        """Lost to faults that are proved to be on our side."""
        self._backoff = 0.0
        self._paused_until = 0.0

    @property
    def is_down(self) -> bool:
        return self._backoff > 0

    @property
    def pause(self) -> float:
        """Seconds until it may be tried again."""
        return max(self._paused_until - time.monotonic(), 0.0)

    def record_outage(self, waited: float, local: bool) -> None:
        """Count an attempt that failed after `waited` seconds, and pause the entrant."""
        now, counted_until = time.monotonic(), self._paused_until
        # Episodes that were under way together fail together, and are one outage.
        if now >= self._paused_until:
            self._backoff = min(2 * self._backoff or _FIRST_BACKOFF, _LONGEST_BACKOFF)
            self._paused_until = now + self._backoff
        added = self._paused_until - max(now - waited, counted_until)
        if local:
            self.local_seconds += added
        else:
            self.seconds += added

    def record_recovery(self) -> None:
        self._backoff = 0.0
