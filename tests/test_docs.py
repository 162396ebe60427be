import re
import runpy
from pathlib import Path

import pytest

from iterdec.core.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!https?:)(\S+?)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_links_every_page_of_the_manual():
    readme = prose(ROOT / "README.md")
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_page_of_settings_is_that_of_the_code():
    text = (ROOT / "docs" / "settings.md").read_text("utf-8")
    script = runpy.run_path(str(ROOT / "results" / "settings_page.py"))
    assert text == script["page"](), "run `make results`"
    listed = re.findall(r"^- `(?:--)?([\w-]+)`", text, re.MULTILINE)
    assert {name.replace("-", "_") for name in listed} > Settings.model_fields.keys()
