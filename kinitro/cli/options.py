"""Options that several commands share."""

import functools
import inspect
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions

_URLS_VARIABLE = "KINITRO_WORKER_URLS"

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Episodes to play at once.  [default: one for each core]"
    ),
]
RuntimeName = Annotated[
    str,
    typer.Option(
        "--runtime", metavar="NAME", help="process, docker, url, ssh, kubernetes or basilica."
    ),
]
Urls = Annotated[
    list[str] | None,
    typer.Option(
        "--url", metavar="URL", help=f"A worker, for --runtime url.  [default: ${_URLS_VARIABLE}]"
    ),
]
Hosts = Annotated[
    list[str] | None,
    typer.Option("--host", metavar="[USER@]HOST[:PORT]", help="A machine, for --runtime ssh."),
]
Image = Annotated[
    str | None, typer.Option(metavar="NAME", help="Run this image, which is pushed already.")
]
Registry = Annotated[
    str | None, typer.Option(metavar="HOST", help="Push the image here if it is not there yet.")
]
Namespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="In Kubernetes.  [default: the context's]")
]
Ttl = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="When the service takes workers back: 90s, 30m, 12h, 7d."),
]
Gpus = Annotated[
    str | None,
    typer.Option(metavar="N", help="For each worker: a count; with Docker also all or device=0,1."),
]
BuildArgs = Annotated[
    list[str] | None, typer.Option("--build-arg", metavar="KEY=VALUE", help="For the Dockerfile.")
]
RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run's folder, or an exported file.")
]
FamilyFolders = Annotated[
    list[str] | None,
    typer.Option(
        "--family", metavar="FOLDER", help="Of a family that Kinitro does not find or trust."
    ),
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        "-o",
        metavar="KEY=VALUE",
        help="An option of the environment; `kinitro env info` lists them.",
    ),
]


def pairs(flag: str, items: Iterable[str] | None) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for item in items or ():
        key, equals, value = item.partition("=")
        if not equals or not key.strip():
            raise typer.BadParameter(f"expected KEY=VALUE, got {item!r}", param_hint=flag)
        if parsed.setdefault(key.strip(), value) != value:
            raise typer.BadParameter(f"{key} is given twice", param_hint=flag)
    return parsed


def env_options(items: Iterable[str] | None) -> dict[str, Any]:
    """Values stay text for the family's own types to read, except JSON lists and objects."""
    options: dict[str, Any] = {}
    for key, text in pairs("-o", items).items():
        is_json = key != "prompt" and text.startswith(("[", "{"))
        try:
            options[key] = json.loads(text) if is_json else text
        except (ValueError, RecursionError) as error:
            raise typer.BadParameter(f"{key} is not valid JSON: {error}", param_hint="-o") from None
    return options


def seconds(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,7})([smhd]?)", text.strip())):
        raise typer.BadParameter(f"expected a time such as 30m, got {text!r}", param_hint="--ttl")
    return int(found[1]) * {"m": 60, "h": 3600, "d": 86_400}.get(found[2], 1)


def runtime_options(
    runtime: RuntimeName = "process",
    url: Urls = None,
    gpus: Gpus = None,
    build_arg: BuildArgs = None,
    host: Hosts = None,
    image: Image = None,
    registry: Registry = None,
    namespace: Namespace = None,
    ttl: Ttl = None,
) -> "RuntimeOptions":
    from kinitro.host.runtimes import RuntimeOptions

    if runtime == "url" and not url:  # Left set, it must not trouble the other runtimes.
        url = os.environ.get(_URLS_VARIABLE, "").split()
    return RuntimeOptions(
        runtime,
        url or (),
        gpus,
        pairs("--build-arg", build_arg),
        host or (),
        image,
        registry,
        namespace,
        None if ttl is None else seconds(ttl),
    )


def with_runtime(command: Callable[..., None]) -> Callable[..., None]:
    """Stands the flags of `runtime_options` in for a command's `runtime: RuntimeOptions`."""
    flags = inspect.signature(runtime_options).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        chosen = runtime_options(**{name: arguments.pop(name) for name in flags})
        command(**arguments, runtime=chosen)

    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "runtime"
    ]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *flags.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
