"""R's fixest as a peer, on one thread."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pandas as pd


@cache
def is_installed() -> bool:
    if not (program := shutil.which("Rscript")):
        return False
    return not subprocess.run([program, "-e", "library(fixest)"], capture_output=True).returncode


def seconds(data: pd.DataFrame, formula: str, vcov: str, repeats: int) -> tuple[float, str]:
    """The median processor time after one warm-up, and fixest's version. `vcov` is R code."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_numpy(dtype=float).T.tofile(path := Path(folder) / "data.bin")
        arguments = [str(path), ",".join(data.columns), formula, vcov, str(repeats)]
        script = Path(__file__).with_suffix(".R")
        time, version = subprocess.check_output(["Rscript", script, *arguments], text=True).split()
    return float(time), version
