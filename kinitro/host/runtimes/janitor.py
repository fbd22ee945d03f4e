"""Removes a host's workers if it dies without doing so: `kill -9` runs no clean-up code.

The janitor is a process in a session of its own. It waits for its input to end, which happens
when the host ends in any way.
"""

import importlib
import subprocess
import sys
import time

OWNER_LABEL = "kinitro.owner"
_DISMISSED = b"done"
# An engine may finish creating a worker after its client has died.
_SWEEP_DELAYS = (0, 1, 3)


class Janitor:
    def __init__(self, owner: str, module: str) -> None:
        """The module's `sweep(owner)` does the work."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module, owner],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.communicate(_DISMISSED)

    def release(self) -> None:
        """Set it to work now, and do not wait for it."""
        assert self._process.stdin is not None
        self._process.stdin.close()


if __name__ == "__main__" and sys.stdin.buffer.read() != _DISMISSED:
    for delay in _SWEEP_DELAYS:
        time.sleep(delay)
        importlib.import_module(sys.argv[1]).sweep(sys.argv[2])
