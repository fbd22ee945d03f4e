"""Makes a worker's image from a Dockerfile that knows nothing of our server."""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import docker

from kinitro.host.building.builder import BuildOptions, build
from kinitro.host.building.engine import explained
from kinitro.host.building.packages import LENT_FOLDER
from kinitro.host.families.staging import Context, File
from kinitro.host.settings import Settings
from kinitro.metadata import STAGED_METADATA

_SERVER = "/opt/kinitro"
_OFFICIAL_PYTHON = re.compile(
    r"^([ \t]*FROM[ \t]+(?:--\S+[ \t]+)*)(?:docker\.io/)?(?:library/)?python[:@]\S+",
    re.IGNORECASE | re.MULTILINE,
)
_INSTRUCTION = re.compile(r"(?:.*\\[ \t]*\n)*.*\n")
_PLAIN_COPY = re.compile(r"\s*COPY\s(?!.*(--from|\$|<<))", re.IGNORECASE | re.DOTALL)
_NEEDS_NO_FILE = re.compile(
    r"\s*(#|$|(CMD|ENTRYPOINT|ENV|EXPOSE|HEALTHCHECK|LABEL|USER)\s)", re.IGNORECASE
)
# The last stage holds the first one's files and none of its layers, so nothing lent is left.
_WRAPPER = """\
FROM {inner} AS served
USER root
COPY kinitro {server}/kinitro/
{short_name}
RUN python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "a worker needs Python 3.11")'
RUN python3 -m pip install --no-cache-dir -r {server}/kinitro/worker/requirements.txt \\
    && python3 -m compileall -q {server} && rm -rf {lent}

FROM scratch
COPY --from=served / /
{settings}
USER 10001:10001
CMD ["python3", "-P", "-m", "kinitro.worker"]
{copies}
COPY {facts} {server}/
"""


def needs_wrapping(context: Context) -> bool:
    lines = context.own["Dockerfile"].content.decode("utf-8-sig").splitlines()
    return not any("kinitro.worker" in line for line in lines if not line.lstrip().startswith("#"))


def build_wrapped(
    engine: docker.DockerClient,
    context: Context,
    tag: str,
    options: BuildOptions,
    labels: Mapping[str, str],
) -> None:
    """Build the family's Dockerfile as it is, then add the server to what came of it."""
    dockerfile = context.own["Dockerfile"].content.decode("utf-8-sig")
    if base := options.build_args.get("BASE_IMAGE") or Settings().base_image:
        dockerfile = _OFFICIAL_PYTHON.sub(lambda line: line[1] + base, dockerfile)
    dockerfile, copies = split_last_copies(dockerfile)
    inner = f"{tag}-stage-{secrets.token_hex(4)}"
    files = {**context.files, "Dockerfile": File(dockerfile.encode())}
    build(engine, files, inner, options, lend_to_last=True)
    try:
        with explained(f"build {tag}"):
            config = engine.api.inspect_image(inner)["Config"]
        wrapper = _WRAPPER.format(
            inner=inner,
            server=_SERVER,
            short_name=f"COPY rl_interface.py {_SERVER}/" * ("rl_interface.py" in context.platform),
            lent=LENT_FOLDER,
            # With no working folder of its own, it copied relative to the root.
            copies=copies if config.get("WorkingDir") else f"WORKDIR /\n{copies}WORKDIR /app",
            facts=STAGED_METADATA,
            settings=_restated(config),
        )
        files["Dockerfile"] = File(wrapper.encode())
        build(engine, files, tag, replace(options, build_args={}), labels)
    finally:
        with explained(f"remove {inner}"):
            engine.api.remove_image(inner, noprune=True)  # Its steps stay cached.


def split_last_copies(dockerfile: str) -> tuple[str, str]:
    """A Dockerfile without the copies that nothing after them needs, and those copies.

    They are made once the server is installed and the image flattened, so that after an edit of
    the code both of those slow steps are found cached.
    """
    earlier = _INSTRUCTION.findall(dockerfile.replace("\r\n", "\n") + "\n")
    kept: list[str] = []
    copies: list[str] = []
    while earlier and (_PLAIN_COPY.match(earlier[-1]) or _NEEDS_NO_FILE.match(earlier[-1])):
        (copies if _PLAIN_COPY.match(earlier[-1]) else kept).insert(0, earlier.pop())
    return "".join(earlier + kept), "".join(copies)


def _restated(config: Mapping[str, Any]) -> str:
    """The instructions that give a flattened image these settings again."""
    variables = {"HOME": "/tmp", "PYTHONUNBUFFERED": "1"}
    variables |= dict(each.split("=", 1) for each in config.get("Env") or ())
    folder = config.get("WorkingDir") or "/app"
    # /app/env.py is where affinetes looks. Our package comes before any copy beside it.
    paths = [_SERVER, "/app", folder, variables.get("PYTHONPATH")]
    variables["PYTHONPATH"] = ":".join(dict.fromkeys(filter(None, paths)))
    return "\n".join(
        [
            "ENV " + " ".join(f"{name}={_quoted(value)}" for name, value in variables.items()),
            f"WORKDIR {_quoted(folder)}",
            f"ENTRYPOINT {json.dumps(config.get('Entrypoint') or [])}",
        ]
    )


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["$\\])', r"\\\1", text) + '"'
