"""Coverage and width of the default 95% interval, over designs drawn at random."""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import STORIES, Curves, Lines, Sample, TwoLines
from .layouts import LAYOUTS
from .report import in_parallel, markdown, publish

# The rules were chosen on earlier seeds.
FIRST_SEED = 5000
POOR = 0.8
# Power is taken this many standard deviations from the truth, where an exact t test has 80%.
DISTANCE = 2.8


def anderson_rubin(res: nb.NPIVResults) -> list[tuple[float, float]] | None:
    try:
        return list(map(tuple, res.anderson_rubin().to_numpy()))
    except nb.NPIVError:
        return None


def intervals(sample: Sample, with_set: bool = False, **labels: Any) -> list[dict[str, Any]]:
    """A record for each target and kind of interval. A refusal is a miss."""
    warnings.simplefilter("ignore", nb.NPIVWarning)
    try:
        model = sample.model()
        res = model.fit(**sample.fit_options)
        # For a sieve, what other software gives is sieve 2SLS with the textbook error.
        textbook = model.fit(**sample.fit_options, regularization=None, inference="textbook")
        found = {
            "default": res.conf_int(),
            "Wald": res.conf_int(method="wald"),
            "textbook": textbook.conf_int(),
        }
        more = {"estimate": res.params.iloc[0], "set": anderson_rubin(res) if with_set else None}
    except nb.NPIVError:
        more = {}
        refused = pd.DataFrame(np.nan, list(sample.truths), [0, 1])
        found = dict.fromkeys(["default", "Wald", "textbook"], refused)
    return [
        labels
        | more
        | {"lower": lower, "upper": upper, "truth": sample.truths[target]}
        | {"target": target, "interval": kind, "covers": lower <= sample.truths[target] <= upper}
        | {
            "width": upper - lower,
            "relative": (upper - lower) / np.ptp(found["textbook"].loc[target]),
        }
        for kind, bounds in found.items()
        for target, (lower, upper) in bounds.iterrows()
    ]


def lines(seed: int, samples: int) -> list[dict[str, Any]]:
    design, rng = Lines(seed), np.random.default_rng(seed)
    labels = {"design": seed, "setting": design.setting}
    return [row for _ in range(samples) for row in intervals(design.draw(rng), True, **labels)]


def two_lines(seed: int, samples: int) -> list[dict[str, Any]]:
    design, rng = TwoLines(seed), np.random.default_rng(seed)
    return [row for _ in range(samples) for row in intervals(design.draw(rng), design=seed)]


def curves(seed: int, samples: int, n: int) -> list[dict[str, Any]]:
    design, rng = Curves(seed), np.random.default_rng([seed, n])
    return [row for _ in range(samples) for row in intervals(design.draw(rng, n), design=seed, n=n)]


def story(name: str, seed: int, n: int) -> list[dict[str, Any]]:
    sample = STORIES[name](np.random.default_rng([seed, n]), n)
    return intervals(sample, story=name, n=n)


def layout(name: str, seed: int, samples: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    return [row for _ in range(samples) for row in intervals(LAYOUTS[name](rng), layout=name)]


def collected(task: Any, jobs: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame([row for answer in in_parallel(task, jobs) for row in answer])


def share(outcomes: pd.Series | np.ndarray) -> str:
    return f"{100 * outcomes.mean():.1f}"


def performance(runs: pd.DataFrame) -> dict[str, str]:
    default, wald, textbook = (runs[runs.interval == kind] for kind in runs.interval.unique())
    return {
        "covers, %": share(default.covers),
        "poor designs, %": share(default.groupby("design").covers.mean() < POOR),
        "width": f"{default.relative.median():.2f}",
        "unbounded, %": share(np.isinf(default.width)),
        "Wald covers, %": share(wald.covers),
        "textbook covers, %": share(textbook.covers),
    }


def lines_tables(seeds: range, samples: int) -> str:
    runs = collected(lines, [(seed, samples) for seed in seeds])
    two = collected(two_lines, [(seed, samples // 4) for seed in seeds])
    parts = [("**all**", runs), *runs.groupby("setting"), ("two regressors, apart", two)]
    table = pd.DataFrame({"setting": name} | performance(part) for name, part in parts)
    return f"{markdown(table)}\n\n{markdown(power_table(runs))}"


def power_table(runs: pd.DataFrame) -> pd.DataFrame:
    """On the samples where the Anderson-Rubin set is defined. An empty set has no width."""
    estimates = runs.groupby("design").estimate
    spread = (estimates.quantile(0.75) - estimates.quantile(0.25)) / 1.349
    default, textbook = (
        runs[(runs.interval == kind) & runs.set.notna()] for kind in ("default", "textbook")
    )
    truths, gaps = default.truth.to_numpy(), DISTANCE * spread[default.design].to_numpy()

    def row(name: str, sets: list[Any]) -> dict[str, str]:
        def holds(values: np.ndarray) -> np.ndarray:
            pairs = zip(sets, values, strict=True)
            return np.array([any(a <= value <= b for a, b in own) for own, value in pairs])

        widths = np.array([sum(b - a for a, b in own) for own in sets])
        return {
            f"on {len(sets):,} samples": name,
            "covers, %": share(holds(truths)),
            "width": f"{np.nanmedian(widths / textbook.width.to_numpy()):.2f}",
            "unbounded, %": share(np.isinf(widths)),
            "power, %": share(~np.append(holds(truths - gaps), holds(truths + gaps))),
        }

    def ends(part: pd.DataFrame) -> list[Any]:
        return [[pair] for pair in zip(part.lower, part.upper, strict=True)]

    sets = {"default": ends(default), "textbook": ends(textbook), "Anderson-Rubin": [*default.set]}
    return pd.DataFrame(row(name, own) for name, own in sets.items())


def layouts_table(seeds: range, samples: int) -> pd.DataFrame:
    runs = collected(layout, [(name, seed, samples) for name in LAYOUTS for seed in seeds])
    covered = 100 * runs.groupby(["layout", "interval"]).covers.mean()
    return pd.DataFrame(
        {"layout": name}
        | {f"{kind} covers, %": f"{covered[name, kind]:.1f}" for kind in ("default", "textbook")}
        for name in LAYOUTS
    )


def curves_table(seeds: range, samples: int, sizes: list[int]) -> pd.DataFrame:
    runs = collected(curves, [(seed, samples, n) for n in sizes for seed in seeds])
    return pd.DataFrame(
        {"target": target, "n": f"{n:,}"} | performance(part)
        for (target, n), part in runs.groupby(["target", "n"])
    )


def stories_table(seeds: range, sizes: list[int]) -> pd.DataFrame:
    runs = collected(story, [(name, seed, n) for name in STORIES for n in sizes for seed in seeds])
    covered = 100 * runs.groupby(["story", "n", "interval"]).covers.mean()
    return pd.DataFrame(
        {"story": name}
        | {
            f"n = {n:,}": f"{covered[name, n, 'default']:.0f} ({covered[name, n, 'Wald']:.0f})"
            for n in sizes
        }
        for name in STORIES
    )


def main() -> None:
    studies = ["lines", "layouts", "curves", "stories"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--designs", type=int, default=200)
    parser.add_argument("--samples", type=int, default=20, help="of each design")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 20_000])
    parser.add_argument("--write", action="store_true", help="update docs/intervals.md")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.designs)
    tables = {
        "lines": lambda: lines_tables(seeds, 2 * args.samples),
        "layouts": lambda: markdown(layouts_table(seeds, args.samples)),
        "curves": lambda: markdown(curves_table(seeds, args.samples, args.sizes)),
        "stories": lambda: markdown(stories_table(seeds, args.sizes)),
    }
    for name in args.studies or studies:
        publish("intervals.md", name, tables[name](), args.write)


if __name__ == "__main__":
    main()
