"""`kinitro miner deploy`."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from kinitro.cli import options as shared
from kinitro.cli.deploy import Lifetime, Name, cost_notice, lifetime


def deploy(
    path: Annotated[
        Path | None, typer.Argument(metavar="PATH", help="A policy's folder, for --registry.")
    ] = None,
    image: shared.Image = None,
    registry: Annotated[
        str | None, typer.Option(metavar="HOST", help="Build PATH, and push it here.")
    ] = None,
    name: Name = None,
    ttl: Lifetime = "24h",
    cpus: Annotated[float, typer.Option(min=0.1, max=1024, metavar="N", help="Cores for it.")] = 1,
    memory_mb: Annotated[int, typer.Option(min=64, metavar="N", help="Memory for it.")] = 2048,
    gpus: Annotated[int, typer.Option(min=0, max=8, metavar="N", help="GPUs for it.")] = 0,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY[=VALUE]", help="A variable for it. With no value, ours is sent."),
    ] = None,
    build_arg: shared.BuildArgs = None,
) -> None:
    """Put a policy's image on Basilica, and print its URL.

    With KINITRO_POLICY_TOKEN set, calls need that bearer token.
    """
    from pydantic import ValidationError

    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.errors import UsageError, first_problem
    from kinitro.host.building import builder, engine
    from kinitro.host.concurrency import in_background
    from kinitro.host.deployments import deploy_policy
    from kinitro.host.policies.image import build_image
    from kinitro.host.policies.project import PolicyProject
    from kinitro.host.runtimes.basilica.account import Account
    from kinitro.host.runtimes.hosted import Size
    from kinitro.metadata import Resources
    from kinitro.miner.serving import take_token
    from kinitro.protocol import TOKEN_VARIABLE

    if not (image or registry) or (image and (registry or path or build_arg)):
        raise UsageError(
            "give --registry R to build and push a policy's folder, or else only --image, "
            "with the name that `kinitro miner build --push` printed"
        )
    try:
        size = Size.of(Resources(cpus=cpus, memory_mb=memory_mb, gpus=gpus), 1, None)
    except ValidationError as error:
        raise UsageError(first_problem(error)) from None
    variables, seconds = _variables(env or []), lifetime(ttl)
    if token := take_token():
        variables[TOKEN_VARIABLE] = token
    options = builder.BuildOptions(shared.pairs("--build-arg", build_arg))

    def push() -> str:
        project = PolicyProject(path or Path())
        client = engine.connect()
        notices.print(f"Building and pushing {project.folder}")
        return builder.publish(client, build_image(project, client, options), None, registry, True)

    async def work() -> None:
        account = Account()
        await account.listing()  # A wrong token fails now, and not after a build.
        reference = image or await in_background(push)
        made = await deploy_policy(account, reference, name, size, variables, seconds)
        notices.print(cost_notice(made.order.name, ttl))
        if TOKEN_VARIABLE not in variables:
            notices.print(f"Anyone with its URL can call it; {TOKEN_VARIABLE} would prevent that.")
        typer.echo(made.url)

    run_until_signal(work())


def _variables(items: list[str]) -> dict[str, str]:
    for name in (item for item in items if "=" not in item and item not in os.environ):
        shown = name if re.fullmatch(r"[A-Z0-9_]+", name) else "that name"  # It may be a value.
        raise typer.BadParameter(f"{shown} is not set here", param_hint="--env")
    given = (item if "=" in item else f"{item}={os.environ[item]}" for item in items)
    return shared.pairs("--env", given)
