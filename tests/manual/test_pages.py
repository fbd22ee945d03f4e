"""What holds for every page of the manual."""

import re

import pytest

from tests.support.commands import ROOT

PAGES = [
    path
    for pattern in ("*.md", "docs/*.md", "environments/*/*.md", "examples/*/*.md", "_template/*.md")
    for path in ROOT.glob(pattern)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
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
