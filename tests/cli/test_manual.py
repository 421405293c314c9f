"""The manual's links resolve, and it names every option of every command."""
import re

import pytest

from support import PROFILER, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def list_anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", read_prose(page), re.M)}


def test_links_resolve():
    broken_links = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, path, anchor))
    assert broken_links == []


def test_readme_links_to_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("command", ["record", "report", "export", "import", "merge", "check"])
def test_every_option_is_documented(command):
    options = set(re.findall(r"^ {2,6}(?:-., )?(--[\w-]+)", run(PROFILER, command, "--help").stdout, re.M))
    documented_options = {option for page in PAGES for option in re.findall(r"--[\w-]+", page.read_text())}
    assert "--help" in options and options <= documented_options
