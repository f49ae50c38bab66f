"""The docs' examples run, and print what the docs show."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A block of Python, and the block of output that may follow it directly.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def lines(text):
    return [line.split() for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, capsys):
    names = {}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(code, names)
        assert lines(capsys.readouterr().out) == lines(shown)
