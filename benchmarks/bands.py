"""How often the uniform 95% band covers the whole curve, and how wide it is."""

import argparse
import warnings
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import STORIES, Curves
from .random_designs import FIRST_SEED, collected, share
from .report import markdown, publish

Curve = Callable[[np.ndarray], np.ndarray]

# Curves that bend sharply, each with the correlation of its normal x and z.
SHARP: dict[str, tuple[Curve, float]] = {
    "bump": (lambda x: np.exp(-2 * x**2), 0.85),
    "kink": (np.abs, 0.8),
    "step": (lambda x: np.tanh(2 * x), 0.8),
    "wave": (lambda x: np.sin(1.5 * x), 0.7),
    "wave_weak": (lambda x: np.sin(1.5 * x), 0.45),
}
POOR = 0.7


def central(x: pd.Series) -> np.ndarray:
    return np.linspace(*np.quantile(x, [0.05, 0.95]), 100)


def band(
    model: nb.NPIV, grid: np.ndarray, method: str = "select_sieve", **options: Any
) -> pd.DataFrame:
    """The table of `curve`. A refusal gives one that holds nothing."""
    warnings.simplefilter("ignore", nb.NPIVWarning)
    try:
        return getattr(model, method)(**options).curve("x", grid)
    except nb.NPIVError:
        ends = ["band_lower", "band_upper", "derivative_band_lower", "derivative_band_upper"]
        return pd.DataFrame(np.nan, grid, ends)


def judged(table: pd.DataFrame, curve: Curve, prefix: str = "") -> dict[str, Any]:
    lower, upper = table[f"{prefix}band_lower"], table[f"{prefix}band_upper"]
    truth = curve(table.index.to_numpy())
    return {"holds": ((lower <= truth) & (truth <= upper)).all(), "width": (upper - lower).mean()}


def random_design(seed: int, samples: int, n: int, method: str) -> list[dict[str, Any]]:
    design, rng, rows = Curves(seed), np.random.default_rng([seed, n]), []
    labels = {"design": seed, "n": n, "method": method}
    for _ in range(samples):
        sample = design.draw(rng, n)
        formula = (
            sample.formula.replace("spline", "smooth") if method == "smooth" else sample.formula
        )
        model = nb.NPIV.from_formula(formula, sample.data)
        table = band(model, design.grid, method.replace("smooth", "fit"), **sample.fit_options)
        rows.append(labels | {"part": "curve"} | judged(table, design.h))
        rows.append(labels | {"part": "slope"} | judged(table, design.derivative, "derivative_"))
    return rows


def sharp_curve(name: str, n: int, repeat: int, package: str) -> list[dict[str, Any]]:
    curve, correlation = SHARP[name]
    z, v, e = np.random.default_rng([zlib.crc32(name.encode()), n, repeat]).standard_normal((3, n))
    x = correlation * z + np.sqrt(1 - correlation**2) * v
    data = pd.DataFrame({"y": curve(x) + 0.6 * (v + e), "x": x, "z": z})
    grid = central(data.x)
    if package == "pynpiv":
        from npiv import npiv

        points = grid[:, None]
        found = npiv(
            data.y.to_numpy(),
            x[:, None],
            z[:, None],
            points,
            points,
            progress=False,
            ucb_deriv=False,
        )
        table = pd.DataFrame({"band_lower": found["h_lower"], "band_upper": found["h_upper"]}, grid)
    else:
        table = band(nb.NPIV.from_formula("y ~ [spline(x) ~ spline(z)]", data), grid)
    return [{"row": name, "column": f"{package}, n = {n:,}"} | judged(table, curve)]


@cache
def structural(name: str) -> Curve:
    """A story's curve is a line less x²/4. Its constant makes E[y − h(x) | z] zero."""
    many = STORIES[name](np.random.default_rng(0), 2_000_000).data
    straight = many.y + many.x**2 / 4
    slope = straight.cov(many.z) / many.x.cov(many.z)
    constant = (straight - slope * many.x).mean()
    return lambda x: constant + slope * x - x**2 / 4


def story(name: str, n: int, repeat: int) -> list[dict[str, Any]]:
    sample = STORIES[name](np.random.default_rng([FIRST_SEED + repeat, n]), n)
    table = band(nb.NPIV.from_formula(sample.formula, sample.data), central(sample.data.x))
    return [{"row": name, "column": f"n = {n:,}"} | judged(table, structural(name))]


def random_table(designs: int, samples: int, sizes: list[int]) -> pd.DataFrame:
    seeds, methods = range(FIRST_SEED, FIRST_SEED + designs), ["select_sieve", "fit", "smooth"]
    jobs = [(seed, samples, n, method) for method in methods for n in sizes for seed in seeds]

    def cells(runs: pd.DataFrame, part: str) -> dict[str, str]:
        own = runs[runs.part == part]
        return {
            f"covers the {part}, %": share(own.holds),
            f"{part}: poor designs, %": share(own.groupby("design").holds.mean() < POOR),
            f"{part}: width": f"{own.width.median():.2f}",
        }

    return pd.DataFrame(
        {"after": f"`{method}()`", "n": f"{n:,}"} | cells(runs, "curve") | cells(runs, "slope")
        for (method, n), runs in collected(random_design, jobs).groupby(["method", "n"], sort=False)
    )


def crossed(runs: pd.DataFrame, heading: str) -> pd.DataFrame:
    """In each cell, the percentage held and the median width."""
    cells = runs.groupby(["row", "column"], sort=False).apply(
        lambda own: f"{100 * own.holds.mean():.0f}% ({own.width.median():.2f})"
    )
    table = cells.unstack().reindex(index=runs.row.unique(), columns=runs.column.unique())
    return table.rename_axis(heading).reset_index()


def sharp_table(repeats: int, sizes: list[int], peer_sizes: list[int]) -> pd.DataFrame:
    columns = [(n, "npiv_bilinear") for n in sizes] + [(n, "pynpiv") for n in peer_sizes]
    jobs = [(name, n, i, own) for n, own in columns for name in SHARP for i in range(repeats)]
    return crossed(collected(sharp_curve, jobs), "design")


def stories_table(repeats: int, sizes: list[int]) -> pd.DataFrame:
    jobs = [(name, n, i) for name in STORIES for n in sizes for i in range(repeats)]
    return crossed(collected(story, jobs), "story")


def main() -> None:
    studies = ["random", "sharp", "stories"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}")
    parser.add_argument("--designs", type=int, default=100, help="how many random designs")
    parser.add_argument("--samples", type=int, default=5, help="of each random design")
    parser.add_argument("--repeats", type=int, default=100, help="of each sharp curve")
    parser.add_argument("--story-repeats", type=int, default=50, help="samples of each story")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 20_000])
    parser.add_argument(
        "--peer-sizes", type=int, nargs="*", default=[2000], help="pynpiv needs 10 GB for 20,000"
    )
    parser.add_argument("--write", action="store_true", help="update docs/curves.md")
    args = parser.parse_args()
    tables = {
        "random": lambda: random_table(args.designs, args.samples, args.sizes),
        "sharp": lambda: sharp_table(args.repeats, args.sizes, args.peer_sizes),
        "stories": lambda: stories_table(args.story_repeats, args.sizes),
    }
    for name in args.studies or studies:
        publish("curves.md", name, markdown(tables[name]()), args.write)


if __name__ == "__main__":
    main()
