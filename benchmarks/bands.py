"""How often the uniform band of select_sieve holds the whole curve, beside that of pynpiv."""

import argparse
import warnings
import zlib
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .coverage import percent
from .report import in_parallel, markdown, publish

DESIGNS = ("smooth", "skewed", "mildly_ill_posed", "no_primary")
# pynpiv takes no controls and assumes a solution, and needs a minute for a sample of 20,000.
PEER_DESIGNS, PEER_SIZE = ("smooth", "mildly_ill_posed"), 2000


def run(name: str, n: int, repeat: int, package: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    sample = nb.datasets.simulate(name, n, [zlib.crc32(name.encode()), n, repeat])
    data, record = sample.data, {"design": name, "n": n, "package": package}
    grid = np.linspace(*np.quantile(data.x, [0.05, 0.95]), 100)
    if package == "pynpiv":
        from npiv import npiv

        np.random.seed(repeat)  # noqa: NPY002  (pynpiv draws from the global generator)
        x, z = data[["x"]].to_numpy(), data[["z"]].to_numpy()
        found = npiv(
            data.y.to_numpy(), x, z, grid[:, None], grid[:, None], progress=False, ucb_deriv=False
        )
        lower, upper = found["h_lower"], found["h_upper"]
    else:
        try:
            table = sample.model().select_sieve().curve("x", grid)
        except nb.IdentificationError:
            return record | {"held": False, "refused": True}
        lower, upper = table["band_lower"], table["band_upper"]
    truth = sample.design.curve(grid)
    held = bool(np.all((lower <= truth) & (truth <= upper)))
    return record | {"held": held, "refused": False, "width": np.mean(upper - lower)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 20_000])
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--peer-repeats", type=int, default=100)
    parser.add_argument("--write", action="store_true", help="update docs/curves.md")
    args = parser.parse_args()
    jobs = [
        (name, n, i, "npiv_bilinear")
        for name in DESIGNS
        for n in args.sizes
        for i in range(args.repeats)
    ]
    jobs += [
        (name, PEER_SIZE, i, "pynpiv") for name in PEER_DESIGNS for i in range(args.peer_repeats)
    ]
    rows = [
        {
            "design": design,
            "n": f"{n:,}",
            "package": package,
            "samples": len(own),
            "holds the curve, %": percent(own["held"]),
            "refused, %": f"{100 * own['refused'].mean():.1f}",
            "median width": f"{own['width'].median():.2f}",
        }
        for (design, n, package), own in pd.DataFrame(in_parallel(run, jobs)).groupby(
            ["design", "n", "package"]
        )
    ]
    publish("curves.md", "bands", markdown(pd.DataFrame(rows)), args.write)


if __name__ == "__main__":
    main()
