"""Write the lessons as notebooks: python docs/notebooks.py FOLDER. It needs only jupytext."""

import sys
from copy import deepcopy
from pathlib import Path

import jupytext

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
SOLUTIONS = "## Solutions"


def read(text):
    """A figure's cell gives its `alt` text, and has its code folded. A `slider` has many."""
    lesson = jupytext.reads(text, fmt="py:percent")
    lesson.metadata = {"kernelspec": KERNEL}
    for cell in lesson.cells:
        given, cell.metadata = cell.metadata, {}
        if "alt" in given:
            folded = {"code_prompt_show": "Show the figure's code", "code_prompt_hide": "Hide it"}
            cell.metadata = {
                "tags": ["hide-input", *["slider"] * ("slider" in given)],
                "mystnb": {"image": {"alt": given["alt"]}, **folded},
                "jupyter": {"source_hidden": True},
            }
    return lesson


def for_students(lesson):
    lesson = deepcopy(lesson)
    last = next(i for i, cell in enumerate(lesson.cells) if SOLUTIONS in cell.source)
    lesson.cells = lesson.cells[: last + 1]
    lesson.cells[last].source = lesson.cells[last].source.split(SOLUTIONS)[0].rstrip()
    return lesson


def write(source, folder):
    """Gives the names of the student's notebook and of the one with solutions."""
    lesson, names = read(source.read_text("utf-8")), []
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, notebook in ("", for_students(lesson)), ("_solved", lesson):
        names.append(f"{source.stem}{suffix}.ipynb")
        jupytext.write(notebook, folder / names[-1])
    return names


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    for source in sorted(Path(__file__).with_name("lessons").glob("*.py")):
        print(*write(source, Path(folder)))
