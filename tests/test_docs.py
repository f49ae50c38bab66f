"""The docs' examples run, and print what the docs show."""

import re
import runpy
import warnings
from pathlib import Path

import pytest
from matplotlib import pyplot

import npiv_bilinear as nb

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


@pytest.mark.parametrize(
    "lesson", sorted((ROOT / "docs/lessons").glob("*.py")), ids=lambda p: p.stem
)
def test_lessons(lesson, monkeypatch):
    drawn = []

    def show():
        pyplot.gcf().canvas.draw()
        drawn.append(all(ax.has_data() for ax in pyplot.gcf().axes))
        pyplot.close("all")

    monkeypatch.setattr(pyplot, "show", show)
    with warnings.catch_warnings():
        warnings.simplefilter("error", nb.NPIVWarning)
        runpy.run_path(str(lesson))
    assert drawn and all(drawn)
