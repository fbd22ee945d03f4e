"""`kinitro deploy`: workers that stay up between runs."""

from typing import Annotated

import typer

from kinitro.cli import options as shared

app = typer.Typer(
    help="Keep workers up on Basilica or in Kubernetes, for --runtime url.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
FamilyName = Annotated[str, typer.Argument(metavar="FAMILY", help="A name or a folder.")]
Count = Annotated[
    int, typer.Option("--workers", min=1, max=4096, metavar="N", help="How many to start.")
]
Slots = Annotated[
    int, typer.Option(min=1, max=256, metavar="K", help="Episodes that each plays at once.")
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="It is given the prefix kinitro-.")
]
Lifetime = Annotated[
    str, typer.Option("--ttl", metavar="TIME", help="When it is deleted: 30m, 12h, 7d or never.")
]


def lifetime(text: str) -> int | None:
    return None if text == "never" else shared.seconds(text)


def cost_notice(name: str, ttl: str) -> str:
    end = "" if ttl == "never" else f" for {ttl}, or"
    return f"Basilica charges for this{end} until `kinitro deploy delete {name}`."


@app.command()
def create(
    family: FamilyName,
    workers: Count = 1,
    slots: Slots = 1,
    name: Name = None,
    ttl: Lifetime = "24h",
    image: shared.Image = None,
    registry: shared.Registry = None,
    gpus: shared.Gpus = None,
    build_arg: shared.BuildArgs = None,
) -> None:
    """Start workers on Basilica, and print their URLs. Each holds its worker's secret."""
    from dataclasses import replace

    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.host.deployments import create_workers
    from kinitro.host.families.catalog import Catalog

    options = shared.runtime_options("basilica", None, gpus, build_arg, None, image, registry)
    options = replace(options, ttl=lifetime(ttl))
    made = run_until_signal(create_workers(Catalog().family(family), options, workers, slots, name))
    notices.print(cost_notice(made[0].order.name.rpartition("-")[0], ttl))
    for deployment in made:
        typer.echo(deployment.url)


@app.command("list")
def list_deployments(
    urls: Annotated[
        bool, typer.Option("--urls", help="Print only workers' URLs, with their secrets.")
    ] = False,
    json: shared.Json = False,
) -> None:
    """List the workers, policies and runs that are on Basilica."""
    import orjson
    from rich.table import Table

    from kinitro.cli.terminal import output, run_until_signal
    from kinitro.errors import one_line
    from kinitro.host.deployments import standing
    from kinitro.host.runtimes.basilica.account import Account

    found = run_until_signal(standing(Account()))
    rows = [{k: v for k, v in vars(each).items() if urls or k != "secret_url"} for each in found]
    if json:
        typer.echo(orjson.dumps(rows))
    elif urls:
        for each in found:
            if each.secret_url and each.state != "Terminating":
                typer.echo(each.secret_url)
    elif not found:
        typer.echo("There are no deployments.")
    else:
        table = Table("name", "state", "created", "url", box=None, pad_edge=False)
        for column in table.columns:
            column.overflow = "fold"
        for each in found:
            table.add_row(*map(one_line, (each.name, each.state, each.created[:19], each.url)))
        output.print(table)


@app.command()
def logs(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A deployment, or a group of workers.")
    ],
    tail: Annotated[
        int, typer.Option(min=1, max=1_000_000, metavar="N", help="Lines of each.")
    ] = 200,
) -> None:
    """Print the end of a deployment's log."""
    from kinitro.cli.terminal import run_until_signal
    from kinitro.host.deployments import chosen, standing
    from kinitro.host.logs import printable
    from kinitro.host.runtimes.basilica.account import Account

    async def work() -> None:
        account = Account()
        found = chosen(await standing(account), name)
        for each in found:
            for line in (await account.log(each.id, tail)).splitlines():
                text = printable(line)
                typer.echo(f"{each.name}: {text}" if len(found) > 1 else text)

    run_until_signal(work())


@app.command()
def delete(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME...", help="Deployments, or groups.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="All that `deploy list` shows, policies too.")
    ] = False,
) -> None:
    """Delete deployments."""
    from kinitro.cli.terminal import run_until_signal
    from kinitro.errors import UsageError
    from kinitro.host import deployments
    from kinitro.host.concurrency import together
    from kinitro.host.runtimes.basilica.account import Account

    if bool(names) == everything:
        raise UsageError("give the names to delete, or --all")

    async def work() -> None:
        account = Account()
        known = await deployments.standing(account)
        named = {each for name in names or () for each in deployments.chosen(known, name)}

        async def remove(each: deployments.Standing) -> None:
            await deployments.delete(account, each)
            typer.echo(f"Deleted {each.name}")

        await together(remove(each) for each in known if everything or each in named)

    run_until_signal(work())


@app.command()
def manifest(
    family: FamilyName,
    workers: Count = 1,
    slots: Slots = 1,
    name: Name = None,
    namespace: shared.Namespace = None,
    image: shared.Image = None,
    registry: shared.Registry = None,
    gpus: shared.Gpus = None,
    build_arg: shared.BuildArgs = None,
) -> None:
    """Print Kubernetes YAML for workers, to apply yourself. It holds their secret."""
    import kinitro.cli.terminal  # noqa: F401 (it shows the notices of a build and a push)
    from kinitro.host import deployments
    from kinitro.host.families.catalog import Catalog

    options = shared.runtime_options(
        "kubernetes", None, gpus, build_arg, None, image, registry, namespace
    )
    chosen = Catalog().family(family)
    typer.echo(deployments.manifest(chosen, options, workers, slots, name), nl=False)
