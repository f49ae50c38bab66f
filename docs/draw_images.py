"""Redraw the images of the README and the manual from the examples that they follow.

A figure is the last one that the code above it drew. The LaTeX table needs pdflatex and pdftoppm.
``coverage.png`` comes from ``python -m benchmarks.coverage --write``.
"""

import re
import shutil
import subprocess
import tempfile
import warnings
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image, ImageOps

DOCS = Path(__file__).parent
CODE_OR_IMAGE = re.compile(r"```python\n(.*?)```|!\[[^]]*]\(\S*images/(\S+)\)", re.DOTALL)
PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs}
\setlength{\textwidth}{15cm}
\pagestyle{empty}
"""


def typeset(latex: str, image: Path) -> None:
    if not shutil.which("pdflatex"):
        print(f"{image.name} is left as it is, since pdflatex is not installed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        source = rf"{PREAMBLE}\begin{{document}}{latex}\end{{document}}"
        Path(folder, "table.tex").write_text(source, "utf-8")
        for command in (
            ["pdflatex", "-interaction=batchmode", "table"],
            ["pdftoppm", "-png", "-singlefile", "-r", "130", "table.pdf", image.with_suffix("")],
        ):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
    page = Image.open(image).convert("L")
    ImageOps.expand(page.crop(ImageOps.invert(page).getbbox()), 12, "white").save(image)


def redraw(page: Path) -> None:
    parts, names = CODE_OR_IMAGE.findall(page.read_text("utf-8")), {}
    if not any(image and image != "coverage.png" for _, image in parts):
        return
    for code, name in parts:
        image = (DOCS / "images" / name).resolve()
        if code:
            with redirect_stdout(StringIO()):
                exec(code, names)
        elif name.endswith("table.png"):
            typeset(names["latex"], image)
        else:
            plt.savefig(image, dpi=100, bbox_inches="tight")
            plt.close("all")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        redraw(page)
