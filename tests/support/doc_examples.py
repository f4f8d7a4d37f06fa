"""Extracts the fenced examples from the README and the pages in docs/."""

import re
import shlex
from dataclasses import dataclass
from itertools import takewhile
from textwrap import dedent

from tests.support import PROJECT_ROOT

PAGES = [PROJECT_ROOT / "README.md", *sorted(PROJECT_ROOT.glob("docs/*.md"))]

_FENCE = re.compile(
    r"^(?P<skip> *<!-- not run: .+? -->\n+)? *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)
_SHELL_OPERATORS = {"<", ">", "|", "&", "&&"}


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    is_skipped: bool


def read_examples(page):
    return [
        Example(match["language"], dedent(match["code"]), bool(match["skip"]))
        for match in _FENCE.finditer(page.read_text())
    ]


def read_runnable_examples(page, *languages):
    return [
        example
        for example in read_examples(page)
        if example.language in languages and not example.is_skipped
    ]


def read_rainrig_commands(page):
    """Return the arguments of each `rainrig` line in the page's `sh` blocks, skipped or not."""
    script = "".join(example.code for example in read_examples(page) if example.language == "sh")
    return [
        list(takewhile(lambda word: word not in _SHELL_OPERATORS, shlex.split(line, comments=True)))
        for line in re.findall(r"^rainrig (.*)", script.replace("\\\n", " "), re.MULTILINE)
    ]
