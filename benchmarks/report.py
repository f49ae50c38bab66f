"""Write measured tables into the docs, so that each figure stands once."""

import os
import platform
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

DOCS = Path(__file__).parent.parent / "docs"


def markdown(frame: pd.DataFrame) -> str:
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def publish(page: str, name: str, text: str, write: bool) -> None:
    """Print `text`, and if `write`, put it between the page's two markers of this name."""
    print(f"\n{name}\n\n{text}")
    if write:
        path, start, end = DOCS / page, f"<!-- {name} -->", f"<!-- end {name} -->"
        pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
        new, count = pattern.subn(lambda _: f"{start}\n\n{text}\n\n{end}", path.read_text("utf-8"))
        if count != 1:
            raise SystemExit(f"{path} needs one pair of markers named {name!r}.")
        path.write_text(new, "utf-8")


def in_parallel(task: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Run `task` on each job, with one single-threaded process on each core."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        answers = pool.map(task, *zip(*jobs, strict=True), chunksize=10)
        return list(tqdm(answers, total=len(jobs), smoothing=0.01))


def machine(packages: Iterable[str]) -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    processor = names[0] if names else platform.processor()
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}."
