"""Imports run one way, in the order that the page on development gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_layer_imports_only_earlier_ones():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    order = [name for cell in cells for name in re.findall(r"`(\w+)/?`", cell)]
    imports = set()
    for path in (ROOT / "npiv_bilinear").rglob("*.py"):
        parts = path.relative_to(ROOT / "npiv_bilinear").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                imports |= {(parts[0], name.partition(".")[0]) for name in names}
    imports = {pair for pair in imports if not pair[0].startswith("__")}
    assert {name for pair in imports for name in pair} == set(order)
    assert {pair for pair in imports if order.index(pair[0]) <= order.index(pair[1])} == set()


def test_the_folders_that_read_data_are_used_through_their_interface():
    folders = {"inputs", "bases", "formula", "sample", "operations", "judges"}
    inner = re.compile(rf"^from \.+({'|'.join(folders)})\.", re.MULTILINE)
    users = [p for p in (ROOT / "npiv_bilinear").rglob("*.py") if p.parent.name not in folders]
    assert users and [path for path in users if inner.search(path.read_text("utf-8"))] == []
