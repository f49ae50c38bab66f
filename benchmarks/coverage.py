"""Coverage of 95% intervals, and the size and power of the tests, on the simulated designs."""

import argparse
import math
import warnings
import zlib
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb
from npiv_bilinear.datasets import DESIGNS, simulate

from .report import DOCS, in_parallel, markdown, publish

COMPARED = {"naive": "sieve_2sls", "doubly robust": "doubly_robust"}
REFITTED = {
    "Tikhonov": {"regularization": nb.Tikhonov()},
    "cross-fit": {"crossfit": nb.CrossFit()},
    "four-way": {"crossfit": nb.FourWaySplit()},
}
REMEDIES = {"completion": "linear_completion", "bias-corrected": "bias_corrected"}
# The refits are slow, and differ from the whole-sample fit mostly in small samples.
LARGEST_REFITTED = 2000
DIALLED, DIAL = ("direct_effects", "no_secondary", "neither"), (0, 0.5, 1, 2, 4)


def wald(res: nb.NPIVResults) -> dict[str, float]:
    lower, upper = res.conf_int(method="wald").iloc[0]
    return {"estimate": res.params.iloc[0], "lower": lower, "upper": upper}


def run(name: str, n: int, repeat: int, violation: float | None) -> list[dict[str, Any]]:
    """One record for each method on one sample."""
    warnings.simplefilter("ignore", nb.NPIVWarning)
    sample = simulate(name, n, [zlib.crc32(name.encode()), n, repeat], violation)
    model = sample.model()
    res = model.fit(**sample.fit_options)
    table, diagnostics = res.compare().droplevel(0), res.diagnostics
    rows = {"default": res.to_frame().iloc[0], "Wald": wald(res)}
    rows |= {
        label: table.loc[key] for label, key in (COMPARED | REMEDIES).items() if key in table.index
    }
    for label, options in REFITTED.items() if violation is None and n <= LARGEST_REFITTED else ():
        try:
            rows[label] = wald(model.fit(**sample.fit_options, **options))
        except nb.NPIVError:
            rows[label] = table.iloc[0] * np.nan  # A fold is too small. That counts as a miss.
    shared = {
        "design": name,
        "n": n,
        "violation": violation,
        "partial": diagnostics.partial.iloc[0],
    }
    shared |= {
        "primary": diagnostics.primary.pvalue,
        "secondary": diagnostics.secondary["pvalue"].iloc[0],
    }
    return [
        shared
        | {
            "method": label,
            "error": row["estimate"] - sample.estimand,
            "width": row["upper"] - row["lower"],
        }
        | {"covered": row["lower"] <= sample.estimand <= row["upper"]}
        for label, row in rows.items()
    ]


def records(jobs: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame([record for answer in in_parallel(run, jobs) for record in answer])


def percent(outcomes: pd.Series) -> str:
    """A rate, with its Monte Carlo error."""
    rate = outcomes.mean()
    return f"{100 * rate:.1f} ({100 * math.sqrt(rate * (1 - rate) / len(outcomes)):.1f})"


def performance(runs: pd.DataFrame) -> dict[str, str]:
    return {
        "coverage": percent(runs["covered"]),
        "bias": f"{runs['error'].mean():.3f}",
        "RMSE": f"{np.sqrt(np.mean(runs['error'] ** 2)):.3f}",
        "width": f"{runs['width'].median():.3f}",
    }


def by_method(runs: pd.DataFrame) -> pd.DataFrame:
    rows: list[dict[str, str]] = []
    for design, own in runs.groupby("design", sort=False):
        remedy = {"weak": "completion", "many": "bias-corrected"}.get(DESIGNS[design].kind)
        methods = ["default", "Wald", *COMPARED, *REFITTED, remedy]
        for method in (method for method in methods if method in set(own["method"])):
            rows.append({"design": f"**{design}**" * (method == "default"), "method": method})
            for n, part in own[own["method"] == method].groupby("n"):
                rows[-1] |= {
                    f"{key}, n = {n:,}" if key == "coverage" else f"{key} {n}": cell
                    for key, cell in performance(part).items()
                }
    frame = pd.DataFrame(rows).fillna("")
    return frame.set_axis(
        [name if "," in name else name.split()[0] for name in frame.columns], axis=1
    )


def by_diagnostic(runs: pd.DataFrame) -> pd.DataFrame:
    def each(own: pd.DataFrame, outcome: pd.Series, defined: pd.Series | None = None) -> str:
        if defined is not None and defined.isna().all():
            return "n/a"
        return " / ".join(f"{100 * rate:.1f}" for rate in outcome.groupby(own["n"]).mean())

    return pd.DataFrame(
        {
            "design": design,
            "marked partial": each(own, own["partial"]),
            "primary rejects": each(own, own["primary"] < 0.05, own["primary"]),
            "secondary rejects": each(own, own["secondary"] < 0.05, own["secondary"]),
        }
        for design, own in runs[runs["method"] == "default"].groupby("design", sort=False)
    )


def draw(runs: pd.DataFrame) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots(2, len(DIALLED), sharex=True)
    styles = {"Wald": "o-", "naive": "s:", "doubly robust": "^--"}
    for (top, bottom), name in zip(axes.T, DIALLED, strict=True):
        for method, style in styles.items():
            own = runs[(runs["design"] == name) & (runs["method"] == method)].groupby("violation")
            top.plot(100 * own["covered"].mean(), style, label=method)
            bottom.semilogy(own["width"].median(), style)
        top.axhline(95, color="grey", linewidth=0.7, zorder=0)
        top.set(title=name, ylim=(0, 102))
        bottom.set_xlabel("size of the violation")
    axes[0, 0].set_ylabel("coverage, %")
    axes[1, 0].set_ylabel("median width")
    axes[0, 0].legend(frameon=False)
    figure.savefig(DOCS / "images" / "coverage.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"any of {', '.join(DESIGNS)}")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 20_000])
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument(
        "--write", action="store_true", help="update the tables and figure in docs/"
    )
    args = parser.parse_args()
    repeats = range(args.repeats)
    runs = records(
        [
            (name, n, i, None)
            for name in args.designs or DESIGNS
            for n in args.sizes
            for i in repeats
        ]
    )
    publish("coverage-table.md", "methods", markdown(by_method(runs)), args.write)
    publish("coverage-table.md", "diagnostics", markdown(by_diagnostic(runs)), args.write)
    if args.write:
        draw(records([(name, 2000, i, size) for name in DIALLED for size in DIAL for i in repeats]))


if __name__ == "__main__":
    main()
