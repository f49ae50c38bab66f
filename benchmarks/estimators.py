"""Coverage and width of each linear estimator's default interval, over designs drawn at random."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import Lines, Sample
from .random_designs import FIRST_SEED, POOR, collected, share
from .report import markdown, publish

NAMES = {"debiased": "2SLS", "liml": "LIML", "fuller": "Fuller", "gmm": "GMM", "ujive": "UJIVE"}


def records(sample: Sample, design: int) -> Iterator[dict[str, Any]]:
    """One for each estimator that is defined there, as UJIVE is not under HAC."""
    model, widths = sample.model(), {}
    for estimator, name in NAMES.items():
        try:
            res = model.fit(estimator=estimator, **sample.fit_options)
        except nb.NPIVError:
            continue
        textbook = model.fit(estimator=estimator, inference="textbook", **sample.fit_options)
        (lower, upper), (low, high) = (fit.conf_int().iloc[0] for fit in (res, textbook))
        truth, widths[name] = sample.truths["coefficient"], upper - lower
        yield {
            "design": design,
            "estimator": name,
            "covers": lower <= truth <= upper,
            "textbook": low <= truth <= high,
            "unbounded": np.isinf(widths[name]),
            "relative": widths[name] / widths["2SLS"],
        }


def overidentified(seed: int, samples: int) -> list[dict[str, Any]]:
    """With one instrument, LIML and GMM are 2SLS."""
    warnings.simplefilter("ignore")
    design, rng = Lines(seed), np.random.default_rng(seed)
    draws = (design.draw(rng) for _ in range(samples if design.count > 1 else 0))
    return [record for sample in draws for record in records(sample, seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=200)
    parser.add_argument("--samples", type=int, default=10, help="of each design")
    parser.add_argument("--write", action="store_true", help="update docs/estimators.md")
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.designs)
    runs = collected(overidentified, [(seed, args.samples) for seed in seeds])
    table = pd.DataFrame(
        {
            "estimator": name,
            "samples": f"{len(part):,}",
            "covers, %": share(part.covers),
            "poor designs, %": share(part.groupby("design").covers.mean() < POOR),
            "width": f"{part.relative.median():.2f}",
            "unbounded, %": share(part.unbounded),
            "textbook covers, %": share(part.textbook),
        }
        for name, part in runs.groupby("estimator")
    )
    publish("estimators.md", "coverage", markdown(table), args.write)


if __name__ == "__main__":
    main()
