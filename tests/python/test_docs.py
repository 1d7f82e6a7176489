"""The manual is current and whole. test_examples.py runs its examples."""

import re

import operators_page
from manual import PAGES


def test_the_page_of_operators_is_current():
    is_current = operators_page.PAGE.read_text() == operators_page.render()
    assert is_current, "run tests/python/operators_page.py"


def test_the_page_of_commands_has_every_flag(ferrule_command):
    page = "".join(PAGES[name].read_text() for name in ("command-line.md", "video.md"))
    flags = set()
    for name in re.findall(r"^  ([a-z]+)  ", ferrule_command.text("--help"), re.M):
        flags.update(re.findall(r"--[a-z-]+", ferrule_command.text(f"{name} --help")))
    assert flags == set(re.findall(r"--[a-z][a-z-]+", page)) - {"--version"}


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    for path in PAGES.values():
        prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.S)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name}: {file}"
            assert not anchor or anchor in anchors_of(target), f"{path.name}: {file}#{anchor}"
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES["README.md"].read_text()))
    assert linked == PAGES.keys() - {"README.md"}
