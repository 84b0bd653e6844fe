"""The manual's commands are ones that Handful takes, and its links lead somewhere."""

import re
import shlex

import pytest

from handful.cli.parser import build_parser
from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands_in(page):
    blocks = (code for kind, code in CODE.findall(page.read_text()) if kind == "sh")
    lines = (line for code in blocks for line in code.splitlines() if line.startswith("handful "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings}


def test_every_command_is_understood():
    commands = [command for page in PAGES for command in commands_in(page)]
    assert len(commands) > 50
    for command in commands:
        build_parser().parse_args(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https:)([^)\s]+)\)", CODE.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []
