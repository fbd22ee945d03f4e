"""Tracks a policy's outages: when to try it again, and when to stop waiting."""

import time

DEFAULT_MAX_DOWNTIME = 300.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0
_ROUNDING = 1e-6


class Downtime:
    """Adds up one entrant's outages. Time spent waiting for a free worker is not counted."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.seconds = 0.0
        """Charged to the policy."""
        self.local_seconds = 0.0
        """Lost to faults that are proved to be on our side."""
        self.streak = 0.0
        """Seconds of pauses in a row that had no back-off."""
        self._backoff = 0.0
        self._paused_until = 0.0

    @property
    def is_down(self) -> bool:
        return self._backoff > 0

    @property
    def pause(self) -> float:
        """Seconds until it may be tried again."""
        return max(self._paused_until - time.monotonic(), 0.0)

    def record_outage(self, waited: float, local: bool, back_off: bool = True) -> bool:
        """Count an attempt that failed after `waited` seconds, and pause the entrant.

        Returns False if the budget was spent by then. The last pause ends just as the budget does.
        """
        now = time.monotonic()
        used = self.local_seconds if local else self.seconds
        # Episodes that were under way together fail together, and are one outage.
        if now < self._paused_until:
            return True
        used += min(waited, now - self._paused_until)
        doubled = min(2 * self._backoff, _LONGEST_BACKOFF) if back_off else 0
        self._backoff = max(doubled, _FIRST_BACKOFF)
        pause = max(min(self._backoff, self.budget - used), 0.0)
        self._paused_until = now + pause
        self.streak = 0.0 if back_off else self.streak + pause
        if local:
            self.local_seconds = used + pause
        else:
            self.seconds = used + pause
        return pause > _ROUNDING

    def record_recovery(self) -> None:
        self._backoff = self.streak = 0.0
