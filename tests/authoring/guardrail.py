"""Reads a family's source, importing none of it, and finds breaches of the contract."""

import ast
from dataclasses import dataclass
from pathlib import Path

from kinitro.host.families.catalog import PACKAGE

ENVIRONMENT = "kinitro.worker.contract.Environment"
ACTOR = "kinitro.worker.actor.Actor"
OTHER_ENVIRONMENTS = {"gymnasium.Env", "gymnasium.core.Env", "gym.Env"}
LOOP = {"evaluate", "replay", "_run"}
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Breach:
    path: Path
    rule: str
    message: str


class Source:
    """A family's modules, with the platform's worker modules that they may inherit from."""

    def __init__(self, folder):
        self.folder = folder
        self.classes, self.aliases, self.trees = {}, {}, {}
        for root, tree in (PACKAGE.parent, PACKAGE / "worker"), (folder, folder):
            for path in sorted(tree.rglob("*.py")):
                parts = path.relative_to(root).with_suffix("").parts
                if not any(part.startswith(".") for part in parts):
                    self._read(path, ".".join(parts))

    def _read(self, path, dotted):
        module = dotted.removesuffix(".__init__")
        self.trees[path] = ast.parse(path.read_bytes())
        for node in ast.walk(self.trees[path]):
            if isinstance(node, ast.ClassDef):
                self.classes[f"{module}.{node.name}"] = path, module, node
            elif isinstance(node, ast.Import):
                for each in node.names:
                    top = each.name.partition(".")[0]
                    self.aliases[f"{module}.{each.asname or top}"] = (
                        each.name if each.asname else top
                    )
            elif isinstance(node, ast.ImportFrom):
                package = dotted.split(".")[: -node.level] if node.level else []
                for each in node.names:
                    origin = ".".join(filter(None, [*package, node.module, each.name]))
                    self.aliases[f"{module}.{each.asname or each.name}"] = origin

    def resolve(self, name):
        """The dotted name at which something is defined, through any chain of imports."""
        for _ in range(20):
            parts = name.split(".")
            prefixes = (".".join(parts[:end]) for end in range(len(parts), 1, -1))
            known = next((each for each in prefixes if each in self.aliases), None)
            if name in self.classes or known is None:
                break
            name = self.aliases[known] + name.removeprefix(known)
        return name

    def lineage(self, name):
        """The class and its ancestors, in the order in which Python looks for a method."""
        if name not in self.classes:
            return [name]
        _, module, node = self.classes[name]
        bases = (each.value if isinstance(each, ast.Subscript) else each for each in node.bases)
        parents = [self.resolve(f"{module}.{ast.unparse(base)}") for base in bases]
        line = [name, *(each for one in parents if one != name for each in self.lineage(one))]
        return list(dict.fromkeys(reversed(line)))[::-1]

    def member(self, name, attribute):
        """The class that gives `name` this attribute, and the statement that does."""
        for owner in filter(self.classes.__contains__, self.lineage(name)):
            for node in reversed(self.classes[owner][2].body):
                if attribute in _names_bound(node):
                    return owner, node
        return None, None


def _names_bound(node):
    if isinstance(node, FUNCTIONS):
        return {node.name}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    return {target.id for target in targets if isinstance(target, ast.Name)}


def breaches(folder):
    source = Source(folder)
    return [*_unseeded_resets(source), *_replaced_loops(source)]


def _unseeded_resets(source):
    own = {
        name: each[0] for name, each in source.classes.items() if source.folder in each[0].parents
    }
    ancestors = {parent for name in own for parent in source.lineage(name)[1:]}
    for name, path in own.items():
        line = set(source.lineage(name))
        looks_like_one = all(source.member(name, each)[0] for each in ("step", "observe"))
        if not (looks_like_one or line & {ENVIRONMENT, *OTHER_ENVIRONMENTS}):
            continue
        owner, reset = source.member(name, "reset")
        if owner in (None, ENVIRONMENT):
            if name not in ancestors:  # A base may leave it to its subclasses.
                yield Breach(path, "reset", f"{name} has no reset")
        elif not isinstance(reset, FUNCTIONS) or "seed" not in {
            each.arg for each in (*reset.args.posonlyargs, *reset.args.args, *reset.args.kwonlyargs)
        }:
            yield Breach(path, "reset", f"{name} has a reset that takes no seed")


def _replaced_loops(source):
    actor, path = source.resolve("env.Actor"), source.folder / "env.py"
    if ACTOR not in source.lineage(actor):
        yield Breach(path, "loop", "Actor does not derive from kinitro.worker.Actor")
        return
    for method in sorted(LOOP):
        if (owner := source.member(actor, method)[0]) != ACTOR:
            yield Breach(source.classes[owner][0], "loop", f"{owner} replaces {method}")
    for path, tree in source.trees.items():
        for node in ast.walk(tree) if source.folder in path.parents else ():
            assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if assigned and node.attr in LOOP and ast.unparse(node.value).endswith("Actor"):
                yield Breach(path, "loop", f"line {node.lineno} replaces {node.attr}")


def complaints(root, folders, exemptions):
    """Each breach that is not exempt, and each exemption that is no longer needed."""
    found = {
        (each.path.relative_to(root).as_posix(), each.rule, each.message)
        for folder in folders
        for each in breaches(folder)
    }
    return [
        *(
            f"{path}: {what}"
            for path, rule, what in sorted(found)
            if (path, rule) not in exemptions
        ),
        *(
            f"{path} no longer needs its exemption from {rule!r}; remove it"
            for path, rule in sorted(exemptions.keys() - {each[:2] for each in found})
        ),
    ]
