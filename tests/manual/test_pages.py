"""What holds for every page of the manual."""

import re

import pytest
import typer

from kinitro.cli import app
from tests.support.commands import ROOT
from tests.support.manual import blocks

PAGES = [
    str(path.relative_to(ROOT))
    for folder in (".", "docs", "environments/*", "examples/*", "_template", "kinitro/**")
    for path in sorted(ROOT.glob(f"{folder}/*.md"))
]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    page = ROOT / page
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, target


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = (*ROOT.glob("docs/*.md"), *ROOT.glob("environments/*/README.md"))
    assert not [page for page in pages if f"]({page.relative_to(ROOT)})" not in readme]


@pytest.mark.parametrize("page", PAGES)
def test_every_example_is_followed_by_a_test(page):
    prose = re.sub(r"(?ms)^```.*?^```$", "", (ROOT / page).read_text())
    assert not re.findall(r"\n\n {4}\S.*", prose), "an indented example is never run"
    if any(block.language == "sh" for block in blocks(page)):
        tests = "".join(path.read_text() for path in ROOT.glob("tests/manual/*.py"))
        assert f'"{page}"' in tests


def unknown_words(span):
    """The subcommands and flags in a mention of the command that it does not have."""
    command, words = typer.main.get_command(app), span.split()[1:]
    while hasattr(command, "commands") and words and words[0][0].islower():
        if words[0] not in command.commands:
            return [words[0]]
        command = command.commands[words.pop(0)]
    flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return sorted(set(re.findall(r"(?<![\w-])--[a-z-]+", span)) - flags - {"--help"})


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_that_it_mentions_exist(page):
    for span in re.findall(r"`(kinitro [^`]+)`", (ROOT / page).read_text()):
        assert not unknown_words(span), span


def test_a_wrong_mention_would_be_noticed():
    assert unknown_words("kinitro env biuld maze") == ["biuld"]
    assert unknown_words("kinitro verify RUN --json [--episodes N]") == ["--episodes"]


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"`([\w./*]*/[\w./*]*)`", (ROOT / "docs/architecture.md").read_text())
    relative = [path for path in paths if not path.startswith("/")]
    assert relative
    for path in relative:
        assert [*ROOT.glob(path), *(ROOT / "kinitro").glob(path)], path
