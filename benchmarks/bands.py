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
# Curves that bend sharply, each with the correlation of its normal x and z.
SHARP = {
    "bump": (lambda x: np.exp(-2 * x**2), 0.85),
    "kink": (np.abs, 0.8),
    "step": (lambda x: np.tanh(2 * x), 0.8),
    "wave": (lambda x: np.sin(1.5 * x), 0.7),
    "wave_weak": (lambda x: np.sin(1.5 * x), 0.45),
}
# pynpiv takes no controls and assumes a solution, and needs a minute for a sample of 20,000.
PEER_DESIGNS, PEER_SIZE = ("smooth", "mildly_ill_posed", *SHARP), 2000


def draw(name: str, n: int, repeat: int) -> tuple[pd.DataFrame, str, Any]:
    """A sample, its formula and its true curve."""
    seed = [zlib.crc32(name.encode()), n, repeat]
    if name in DESIGNS:
        sample = nb.datasets.simulate(name, n, seed)
        return sample.data, sample.formula, sample.design.curve
    curve, correlation = SHARP[name]
    z, v, e = np.random.default_rng(seed).standard_normal((3, n))
    x = correlation * z + np.sqrt(1 - correlation**2) * v
    data = pd.DataFrame({"y": curve(x) + 0.6 * (v + e), "x": x, "z": z})
    return data, "y ~ [spline(x) ~ spline(z)]", curve


def run(name: str, n: int, repeat: int, package: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    data, formula, curve = draw(name, n, repeat)
    record = {"design": name, "n": n, "package": package}
    grid = np.linspace(*np.quantile(data.x, [0.05, 0.95]), 100)
    if package == "pynpiv":
        from npiv import npiv

        x, z = data[["x"]].to_numpy(), data[["z"]].to_numpy()
        found = npiv(
            data.y.to_numpy(), x, z, grid[:, None], grid[:, None], progress=False, ucb_deriv=False
        )
        lower, upper = found["h_lower"], found["h_upper"]
    else:
        try:
            table = nb.NPIV.from_formula(formula, data).select_sieve().curve("x", grid)
        except nb.IdentificationError:
            return record | {"held": False, "refused": True}
        lower, upper = table["band_lower"], table["band_upper"]
    truth = curve(grid)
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
        for name in (*DESIGNS, *SHARP)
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
    table = pd.DataFrame(rows)
    sharp = table["design"].isin(SHARP)
    publish("curves.md", "bands", markdown(table[~sharp]), args.write)
    publish("curves.md", "sharp", markdown(table[sharp]), args.write)


if __name__ == "__main__":
    main()
