"""Serves a policy's file: `python -m kinitro.miner policy.py`."""

import argparse
import os
import signal
import socket
import sys
import threading
from pathlib import Path

from kinitro.errors import KinitroError
from kinitro.miner.definition import load
from kinitro.miner.serving import bind, serve, take_token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8001)
    parser.add_argument("--fd", type=int, help="serve on this socket until standard input ends")
    arguments = parser.parse_args()
    path = arguments.policy.absolute()
    try:
        token = take_token()
        if arguments.fd is None:
            listener, title = bind(arguments.host, arguments.port), path.name
        else:
            listener, title = socket.socket(fileno=arguments.fd), ""
            listener.set_inheritable(False)
            threading.Thread(target=_end_with_stdin, daemon=True).start()
        # Paths to weights then mean the same wherever it is started, and in its image.
        os.chdir(path.parent)
        sys.argv = [path.name]  # A policy that parses arguments must not be given ours.
        serve(load(path), listener, token, title)
    except KinitroError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


def _end_with_stdin() -> None:
    while os.read(0, 1024):
        pass
    if os.getpgrp() == os.getpid():  # Whatever the policy started goes with it.
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main()
