"""The time of every method, in units of a plain fit of the same formula."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import clustered
from .report import machine, markdown, publish
from .speed import CONTROLS, LINEAR, linear_data

SIZES = 5_000, 500_000
FORMULAS = {
    "linear": LINEAR,
    "50 dummies": LINEAR.replace("[", "C(state) + ["),
    "binary": f"y ~ {CONTROLS} + [treated ~ offered]",
    "splines": f"y ~ {CONTROLS} + [spline(x) ~ spline(z0)]",
    "rbf": "y ~ w1 + [rbf(x, w0) ~ rbf(z0, w0)]",
    "smooth": "y ~ w2 + [smooth(x, w0, w1) ~ smooth(z0, w0, w1)]",
}


def data_of(n: int) -> pd.DataFrame:
    data, rng = linear_data(n, seed=7), np.random.default_rng(7)
    labels = {"state": rng.integers(50, size=n), "unit": rng.integers(n // 10, size=n)}
    data = data.assign(**labels, period=rng.integers(20, size=n), y=data.y + data.x**2 / 4)
    return data.assign(treated=1 * (data.x > 0), offered=1 * (data.z0 > 0))


def fit(formula: str, data: pd.DataFrame, absorb: Any = None, **options: Any) -> nb.NPIVResults:
    return nb.NPIV.from_formula(formula, data, absorb=absorb).fit(**options)


def hac(lags: int, **more: Any) -> dict[str, Any]:
    return {"cov_type": "HAC", "cov_kwds": {"maxlags": lags, **more}}


# Whole fits, from the formula on.
FITS: dict[tuple[str, str], Callable[[str, pd.DataFrame], Any]] = {
    ("linear", "textbook errors"): partial(fit, inference="textbook"),
    ("linear", "50 clusters"): partial(fit, **clustered("state")),
    ("linear", "clusters of 10 rows"): partial(fit, **clustered("unit")),
    ("linear", "HAC, 20 lags"): partial(fit, **hac(20)),
    ("linear", "HAC, 20 dates"): partial(fit, **hac(2, time="period")),
    ("linear", "two absorbed effects"): partial(fit, absorb=["unit", "period"]),
    ("linear", "absorbed trends"): partial(fit, absorb=["unit[period]", "period"]),
    ("linear", "LIML"): partial(fit, estimator="liml"),
    ("linear", "GMM"): partial(fit, estimator="gmm"),
    ("linear", "UJIVE"): partial(fit, estimator="ujive"),
    ("50 dummies", "clustered by them"): partial(fit, **clustered("state")),
    ("splines", "50 clusters"): partial(fit, **clustered("state")),
    ("splines", "5 folds"): partial(fit, crossfit=nb.CrossFit()),
    ("splines", "`select_sieve`"): lambda f, data: nb.NPIV.from_formula(f, data).select_sieve(),
}
# Methods of the results of a plain fit.
METHODS: dict[tuple[str, str], Callable[[Any, pd.DataFrame], Any]] = {
    ("linear", "`summary`"): lambda res, _: str(res.summary()),
    ("linear", "`compare`"): lambda res, _: res.compare(),
    ("linear", "`t_test`"): lambda res, _: res.t_test("x = w0"),
    ("linear", "`wald_test`"): lambda res, _: res.wald_test("x = 1, w0 = 1"),
    ("linear", "`delta_method`"): lambda res, _: res.delta_method(lambda p: p["x"] / p["w0"]),
    ("linear", "`ols`"): lambda res, _: res.ols(),
    ("linear", "`first_stage`"): lambda res, _: res.first_stage(),
    ("linear", "`anderson_rubin`"): lambda res, _: res.anderson_rubin(),
    ("linear", "`influence`"): lambda res, _: res.influence,
    ("linear", "`predict`, every row"): lambda res, data: res.predict(data),
    ("linear", "`get_prediction`, every row"): lambda res, _: res.get_prediction().summary_frame(),
    ("linear", "`leave_one_out`, rows"): lambda res, _: res.leave_one_out(),
    ("linear", "`leave_one_out`, 50 groups"): lambda res, _: res.leave_one_out("state"),
    ("linear", "`remove_data`"): lambda res, _: res.remove_data(),
    ("binary", "`compliers`"): lambda res, _: res.compliers(["w0", "w1"]),
    ("splines", "`summary`"): lambda res, _: str(res.summary()),
    ("splines", "`curve`"): lambda res, _: res.curve("x"),
    ("splines", "`implied_weights`"): lambda res, _: res.implied_weights("x"),
    ("splines", "`regularization_path`"): lambda res, _: res.regularization_path(),
    ("splines", "`get_prediction`, every row"): lambda res, _: res.get_prediction().summary_frame(),
    ("rbf", "`curve`"): lambda res, _: res.curve("x"),
    ("smooth", "`curve`"): lambda res, _: res.curve("x"),
}


def timed(prepare: Callable[[], Callable[[], Any]]) -> float:
    """The least of up to five runs, which stop once they have taken a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        run, start = prepare(), time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def column(n: int, wanted: str) -> dict[tuple[str, str], str]:
    data, cells = data_of(n), {}
    for name, formula in FORMULAS.items():
        keys = [key for key in [*FITS, *METHODS] if key[0] == name and wanted in " ".join(key)]
        if not keys:
            continue
        plain = timed(lambda formula=formula: partial(fit, formula, data))  # type: ignore[misc]
        cells[name, "a plain fit"] = f"{plain:.3f} s"
        for key in keys:

            def prepare(key: tuple[str, str] = key, formula: str = formula) -> Callable[[], Any]:
                if key in FITS:
                    return partial(FITS[key], formula, data)
                return partial(METHODS[key], fit(formula, data), data)

            cells[key] = f"{timed(prepare) / plain:.1f}"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="?", default="", help="only the rows with this text")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.DataFrame({f"{n:,} rows": column(n, args.wanted) for n in SIZES})
    table = table.reset_index(names=["formula", "method"])
    publish("speed.md", "methods", f"{markdown(table)}\n\n{machine(['numpy'])}", args.write)


if __name__ == "__main__":
    main()
