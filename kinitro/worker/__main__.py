"""Serves the `env.py` of a staged context: `python -m kinitro.worker`."""

import argparse
import asyncio
import logging
import os
import socket
import sys
import threading
from typing import TYPE_CHECKING

from kinitro.worker.process_settings import PROCESS_SETTINGS

if TYPE_CHECKING:
    from kinitro.worker.server.nursery import Nursery

DEFAULT_SLOTS = 8
# Longer than any client keeps an idle connection, so that the client is the one to close it.
_KEEP_ALIVE_SECONDS = 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fd", type=int, help="serve on this listening socket")
    parser.add_argument("--lifeline", action="store_true", help="exit when standard input ends")
    arguments = parser.parse_args()
    secret = os.environ.pop("KINITRO_WORKER_SECRET", "")
    os.environ.update(PROCESS_SETTINGS | dict(os.environ))
    # Imported only now, since NumPy reads those settings as it loads.
    from kinitro.errors import KinitroError
    from kinitro.worker.server.nursery import Nursery
    from kinitro.worker.tracebacks import LogFormatter

    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    nursery = Nursery(inherited=[] if arguments.fd is None else [arguments.fd])
    if arguments.lifeline:
        threading.Thread(target=_exit_with_stdin, daemon=True).start()
    try:
        asyncio.run(_serve(nursery, secret, arguments.fd))
    except KinitroError as error:
        sys.exit(str(error))


def _exit_with_stdin() -> None:
    while os.read(0, 1024):
        pass
    os._exit(0)


async def _serve(nursery: "Nursery", secret: str, listening_descriptor: int | None) -> None:
    # Imported after the fork: simulators do without them, and env.py loads meanwhile.
    import uvicorn

    from kinitro.worker.server.app import create_app
    from kinitro.worker.server.slots import Pool
    from kinitro.worker.workbench import staged_family

    pool = Pool(nursery, int(os.environ.get("KINITRO_WORKER_SLOTS", DEFAULT_SLOTS)))
    app = create_app(staged_family(), nursery.wait_until_loaded(), pool, secret)
    config = uvicorn.Config(
        app,
        host="0.0.0.0",
        port=int(os.environ.get("AFFINETES_PORT", 8000)),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,  # Paths hold the secret.
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    asyncio.get_running_loop().add_reader(nursery.fileno(), _exit_with_nursery)
    sockets = None if listening_descriptor is None else [socket.socket(fileno=listening_descriptor)]
    await uvicorn.Server(config).serve(sockets)


def _exit_with_nursery() -> None:
    logging.critical("the process that starts simulators has died")
    os._exit(1)


if __name__ == "__main__":
    main()
