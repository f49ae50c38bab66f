"""``smooth`` on designs drawn at random, beside its peers, and where it fails."""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import Curves, Lines
from .random_designs import FIRST_SEED, collected, share
from .report import machine, markdown, publish
from .smooth_families import CURVES, EFFECTS, Named, Surfaces, demand

Records = list[dict[str, Any]]


def judged(ends: Any, truth: Any) -> dict[str, float]:
    lower, upper = np.reshape(ends, (-1, 2)).T
    holds, widths = (lower <= truth) & (truth <= upper), upper - lower
    return {"covers": holds.mean(), "width": np.median(widths), "whole": np.isinf(widths).mean()}


def interval_cells(runs: pd.DataFrame) -> dict[str, str]:
    if runs.covers.isna().all():
        return dict.fromkeys(["covers, %", "width", "unbounded, %"], "")
    width = f"{runs.width.median():.2f}"
    return {"covers, %": share(runs.covers), "width": width, "unbounded, %": share(runs.whole)}


def surface(seed: int, n: int, term: str) -> Records:
    warnings.simplefilter("ignore", nb.NPIVWarning)
    design, rng = Surfaces(seed), np.random.default_rng([seed, n])
    sample, new = design.draw(rng, n, term), design.rows(rng, 600)
    try:
        res = sample.model().fit(**sample.fit_options)
    except nb.NPIVError:
        return [{"n": n, "term": term, "part": part, "covers": 0} for part in sample.truths]
    found = {part: judged(res.conf_int().loc[part], truth) for part, truth in sample.truths.items()}
    found["point"] = judged(res.get_prediction(new[::60]).conf_int(), design.h(new[::60]))
    error = np.mean((res.predict(new) - design.h(new)) ** 2)
    return [{"n": n, "term": term, "part": p, "error": error} | own for p, own in found.items()]


def family_table(seeds: range, sizes: list[int]) -> pd.DataFrame:
    jobs = [(seed, n, term) for n in sizes for term in ("smooth", "spline") for seed in seeds]
    return pd.DataFrame(
        {"n": f"{n:,}", "term": f"`{term}`", "error of h": f"{runs.error.median():.3f}"}
        | {part: f"{share(o.covers)} ({o.width.median():.2f})" for part, o in runs.groupby("part")}
        | {"unbounded, %": share(runs.whole)}
        for (n, term), runs in collected(surface, jobs).groupby(["n", "term"])
    )


def by_smooth(named: Named) -> dict[str, Any]:
    w, z = named.columns("w"), named.columns("z")
    formula = f"y ~ [smooth({', '.join(['x', *w])}) ~ smooth({', '.join(z + w)})]"
    if named.new is None:
        formula = f"y ~ smooth({', '.join(w)}) + [x ~ z]"
    res = nb.NPIV.from_formula(formula, named.data).fit()
    found = {"estimate": res.params.iloc[0], "ends": res.conf_int().iloc[0]}
    return found if named.new is None else found | {"h": res.predict(named.new)}


def by_sieve(named: Named, degree: int) -> dict[str, Any]:
    from econml.iv.sieve import DPolynomialFeatures, SieveTSLS
    from econml.utilities import cross_product
    from sklearn.preprocessing import PolynomialFeatures

    data, w = named.data, named.columns("w") or ["none"]
    scaled, new = (
        (rows - data.mean()).div(data.std()).assign(none=0.0) for rows in (data, named.new)
    )
    model = SieveTSLS(
        t_featurizer=PolynomialFeatures(degree),
        x_featurizer=PolynomialFeatures(degree),
        z_featurizer=PolynomialFeatures(degree),
        dt_featurizer=DPolynomialFeatures(degree),
    )
    x, z = scaled[["x"]].to_numpy(), scaled[named.columns("z")].to_numpy()
    model.fit(data.y.to_numpy(), x, Z=z, X=scaled[w].to_numpy())
    # It gives effects alone, so h comes from its second stage.
    powers = model._t_featurizer.transform(new[["x"]].to_numpy())
    controls = model._x_featurizer.transform(new[w].to_numpy())
    columns = np.column_stack([np.ones(len(new)), cross_product(powers, controls)])
    return {"h": model._model_Y.predict(columns)}


def boosting() -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(max_depth=3, random_state=0)


def by_doubleml(named: Named) -> dict[str, Any]:
    from doubleml import DoubleMLData, DoubleMLPLIV

    data = DoubleMLData(named.data, "y", "x", named.columns("w"), z_cols="z")
    model = DoubleMLPLIV(data, boosting(), boosting(), boosting()).fit()
    return {"estimate": model.coef[0], "ends": model.confint()}


def by_orthoiv(named: Named) -> dict[str, Any]:
    from econml.iv.dml import OrthoIV

    data, learners = named.data, {f"model_{name}_xw": boosting() for name in "ytz"}
    model = OrthoIV(**learners, cv=5, random_state=0)
    model.fit(data.y, data.x, Z=data.z, W=data[named.columns("w")])
    return {"estimate": float(np.squeeze(model.ate())), "ends": np.ravel(model.ate_interval())}


METHODS: dict[str, Callable[[Named], dict[str, Any]]] = {
    "`smooth`": by_smooth,
    "DoubleML": by_doubleml,
    "EconML": by_orthoiv,
    **{f"EconML, degree {k}": lambda named, k=k: by_sieve(named, k) for k in (2, 3, 4, 5)},
}


def named_design(name: str, method: str, seed: int) -> Records:
    warnings.simplefilter("ignore")
    named, start = (CURVES | EFFECTS)[name](np.random.default_rng(seed)), time.process_time()
    found = METHODS[method](named)
    record = {"design": name, "method": method, "seconds": time.process_time() - start}
    miss = found["h"] - named.new.h if "h" in found else found["estimate"] - named.slope
    interval = judged(found["ends"], named.slope) if "ends" in found else {"covers": np.nan}
    return [record | {"error": np.mean(miss**2)} | interval]


def peers_table(designs: dict[str, Any], methods: list[str], seeds: range) -> pd.DataFrame:
    """The error of h is a median over samples, and that of an effect is a mean."""
    jobs = [(name, method, seed) for name in designs for method in methods for seed in seeds]
    rows, centre = [], "median" if designs is CURVES else "mean"
    for name, runs in collected(named_design, jobs).groupby("design", sort=False):
        errors = runs.groupby("method", sort=False).error.agg(centre)
        shown = [methods[0], errors[1:].idxmin()] if designs is CURVES else methods
        for method in shown:
            own = runs[runs.method == method]
            labels = {"design": name * (method == methods[0]), "method": method}
            labels["squared error"] = f"{float(f'{errors[method]:.3g}'):,g}"
            rows.append(labels | interval_cells(own) | {"seconds": f"{own.seconds.median():.3f}"})
    return pd.DataFrame(rows)


def dose_response(rng: np.random.Generator, spread: float) -> dict[str, float]:
    """From two proxies of a confounder u. The smaller the `spread`, the more u decides the dose."""
    u, *noise = rng.normal(size=(5, 2000))
    w, z = u + noise[0] / 2, u + noise[1] / 2
    a = u + 0.3 * z + spread * noise[2]
    y = np.sin(a) + u * (1 + np.tanh(a) / 2) + 0.3 * a * u**2 + noise[3] / 2
    data = {"y": y, "w": w, "z": z, "a": a}
    res = nb.NPIV.from_formula("y ~ [smooth(w, a) ~ smooth(z, a)]", data).fit()
    curve = res.curve("a", 15)
    return judged(curve[["lower", "upper"]], np.sin(curve.index) + 0.3 * curve.index)


def demand_grid(rng: np.random.Generator, noise: float) -> dict[str, float]:
    named = demand(rng, noise=noise)
    res = nb.NPIV.from_formula("y ~ [smooth(x, w0, w1) ~ smooth(z, w0, w1)]", named.data).fit()
    new = named.new.sample(100, random_state=rng)
    return judged(res.get_prediction(new).conf_int(), new.h)


STRAINS = {
    "a dose-response curve from proxies, with little overlap": (dose_response, 0.5),
    "the same, with more overlap": (dose_response, 1.2),
    "points of the demand design's grid": (demand_grid, 1),
    "the same, with noise": (demand_grid, 158),
}


def strain(name: str, seed: int) -> Records:
    warnings.simplefilter("ignore", nb.NPIVWarning)
    function, setting = STRAINS[name]
    return [{"design": name} | function(np.random.default_rng(seed), setting)]


def strains_table(seeds: range) -> pd.DataFrame:
    runs = collected(strain, [(name, seed) for name in STRAINS for seed in seeds])
    parts = runs.groupby("design", sort=False)
    return pd.DataFrame({"design": name} | interval_cells(own) for name, own in parts)


def checked(name: str, seed: int) -> Records:
    warnings.simplefilter("ignore", nb.NPIVWarning)
    rng = np.random.default_rng(seed)
    if name in EFFECTS:
        named = EFFECTS[name](rng)
        res = nb.NPIV.from_formula(
            f"y ~ {' + '.join(named.columns('w'))} + [x ~ z]", named.data
        ).fit()
        covers = judged(res.conf_int().loc["x"], named.slope)["covers"]
    else:
        sample = Curves(seed).draw(rng, 2000) if "spline" in name else Lines(seed).draw(rng)
        res, (target, truth) = (
            sample.model().fit(**sample.fit_options),
            next(iter(sample.truths.items())),
        )
        covers = judged(res.conf_int().loc[target], truth)["covers"]
    return [
        {"design": name, "covers": covers, "fires": res.diagnostics.functional_form.flagged.any()}
    ]


def check_table(seeds: range) -> pd.DataFrame:
    names = ["the random linear models", "the random curves, with splines", *EFFECTS]
    runs = collected(checked, [(name, seed) for name in names for seed in seeds])
    return pd.DataFrame(
        {"design": name, "the fit covers, %": share(own.covers), "flagged, %": share(own.fires)}
        for name, own in runs.groupby("design", sort=False)
    )


def timed(n: int, count: int, inside: bool) -> dict[str, str]:
    rng = np.random.default_rng(0)
    w, (z, v, e) = rng.normal(size=(count, n)), rng.normal(size=(3, n))
    x = 0.7 * (z + v) + 0.3 * np.sin(w[0])
    y = np.sin(x) + 0.4 * x * w[0] + w[1] ** 2 / 2 + w[0] * np.tanh(w[2]) + v / 2 + e
    data = pd.DataFrame(w.T).add_prefix("w").assign(y=y, x=x, z=z)
    template = "y ~ [smooth(x, {0}) ~ smooth(z, {0})]" if inside else "y ~ smooth({0}) + [x ~ z]"

    def work() -> float:
        start = time.perf_counter()
        nb.NPIV.from_formula(template.format(", ".join(data.columns[:count])), data).fit().summary()
        return time.perf_counter() - start

    seconds = np.median([work() for _ in range(3)])
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    labels = {"formula": f"`{template.format('w')}`", "controls": str(count), "n": f"{n:,}"}
    return labels | {"seconds": f"{seconds:.2f}", "extra MB": f"{peak / 1e6:.0f}"}


def speed_table() -> str:
    cases = [(2000, 4), (100_000, 20), (1_000_000, 4)]
    table = pd.DataFrame(timed(*case, inside) for inside in (True, False) for case in cases)
    return f"{markdown(table)}\n\n{machine(['numpy', 'scipy'])}"


def main() -> None:
    studies = ["family", "curves", "effects", "strains", "check", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}")
    parser.add_argument("--designs", type=int, default=300, help="of each random family")
    parser.add_argument("--samples", type=int, default=50, help="of each named design")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 20_000])
    parser.add_argument("--write", action="store_true", help="update docs/smooth-method.md")
    args = parser.parse_args()
    designs, samples = (range(FIRST_SEED, FIRST_SEED + n) for n in (args.designs, args.samples))
    names = list(METHODS)
    tables = {
        "family": lambda: markdown(family_table(designs, args.sizes)),
        "curves": lambda: markdown(peers_table(CURVES, [names[0], *names[3:]], samples)),
        "effects": lambda: markdown(peers_table(EFFECTS, names[:3], samples)),
        "strains": lambda: markdown(strains_table(samples)),
        "check": lambda: markdown(check_table(designs)),
        "speed": speed_table,
    }
    for name in args.studies or studies:
        publish("smooth-method.md", name, tables[name](), args.write)


if __name__ == "__main__":
    main()
