"""Coverage, width and power of the methods for applied designs. Each draw is a new design."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import npiv_bilinear as nb

from .families import clustered
from .report import in_parallel, markdown, publish

Row = dict[str, float]
Rng = np.random.Generator


def linear(rng: Rng, z: np.ndarray, errors: np.ndarray, strength: float) -> pd.DataFrame:
    """The effect is 1. `errors` has three columns, and `z` one."""
    rho, w = rng.uniform(-0.7, 0.7), errors[:, 2]
    x = strength * z / z.std() + 0.3 * w + errors[:, 0]
    e = rho * errors[:, 0] + (1 - rho**2) ** 0.5 * errors[:, 1]
    scale = 1 + rng.uniform(0, 0.5) * np.abs(z / z.std())
    return pd.DataFrame({"y": x + w + scale * e, "x": x, "z": z, "w": w})


def intervals(model: Any, options: dict[str, Any]) -> Row:
    """The default interval of the first target, whose value is 1, and the textbook's."""
    res = model.fit(**options)
    name = res.headline[0]
    (lower, upper), row = res.conf_int().loc[name], {}
    low, high = model.fit(**options, inference="textbook").conf_int().loc[name]
    row["default covers"], row["textbook covers"] = lower <= 1 <= upper, low <= 1 <= high
    row["unbounded"], row["textbook fails"] = np.isinf(upper - lower), np.isnan(low)
    return row | {"width over textbook": (upper - lower) / (high - low)}


def spatial(kind: str, rng: Rng) -> Row:
    """On the unit square, where correlation falls to 5% at the cutoff, or to 33% if it is short."""
    places, cutoff = rng.integers(250, 700), rng.uniform(0.06, 0.25)
    points = rng.uniform(size=(places, 2))
    if kind == "places gathered in towns":
        towns = rng.uniform(size=(rng.integers(15, 60), 2))
        points = rng.choice(towns, places, p=rng.dirichlet(np.ones(len(towns)))) + points / 15
    rate = np.log(3) if kind == "a cutoff that is too short" else np.log(20)
    distances = (cdist(points, points) / cutoff) ** rng.uniform(1, 1.9)
    share = 0 if kind == "independent errors" else rng.uniform(0.4, 0.95)
    root = np.linalg.cholesky(share * np.exp(-rate * distances) + (1 - share) * np.eye(places))
    periods = rng.integers(3, 7) if kind == "a panel with both effects" else 1
    fields = np.vstack([root @ rng.normal(size=(places, 4)) for _ in range(periods)])
    strength = rng.uniform(0.05, 0.25) if kind == "a weak instrument" else rng.uniform(0.6, 1.2)
    points = np.tile(points, (periods, 1))
    data = linear(rng, fields[:, 3], fields, strength).assign(
        east=points[:, 0],
        north=points[:, 1],
        region=np.floor(4 * points) @ [1, 100],
        place=np.tile(np.arange(places), periods),
        period=np.repeat(np.arange(periods), places),
    )
    absorb = {"absorbed regions": "region", "a panel with both effects": ["place", "period"]}
    brackets = "spline(x) ~ spline(z)" if kind == "the slope of a spline" else "x ~ z"
    model = nb.NPIV.from_formula(f"y ~ w + [{brackets}]", data, absorb=absorb.get(kind))
    given = {"coordinates": ["east", "north"], "cutoff": cutoff}
    options = {"cov_type": "spatial", "cov_kwds": given}
    return intervals(model, options)


def shift_share(kind: str, rng: Rng) -> Row:
    """The errors hold shift-share terms of their own, with the same shares."""
    regions, sectors = rng.integers(300, 800), rng.integers(40, 200)
    sizes = rng.lognormal(0, 1.5 if kind == "a few large sectors" else 0.5, sectors)
    shares = rng.dirichlet(sizes / sizes.sum() * rng.uniform(3, 20), regions)
    groups = rng.integers(sectors // 4, size=sectors)
    shocks = rng.normal(size=(sectors, 4))
    given = {"shares": shares}
    if kind == "clustered shocks":
        shocks, given["groups"] = shocks + rng.normal(size=(sectors, 4))[groups], groups
    if kind == "skewed shocks":
        shocks[:, 3] = np.exp(shocks[:, 3])
    given |= {} if kind == "shocks not given" else {"shocks": shocks[:, 3]}
    fields = shares @ shocks
    errors = rng.uniform(0.3, 1) * fields / fields.std(axis=0) + 0.7 * rng.normal(size=(regions, 4))
    strength = rng.uniform(0.05, 0.3) if kind == "a weak instrument" else rng.uniform(0.6, 1.2)
    model = nb.NPIV.from_formula("y ~ w + [x ~ z]", linear(rng, fields[:, 3], errors, strength))
    options = {"cov_type": "shift_share", "cov_kwds": given}
    return intervals(model, options)


def in_clusters(rng: Rng, low: int, high: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Uneven clusters, and columns that are correlated within them."""
    count = rng.integers(low, high + 1)
    group = np.repeat(np.arange(count), 5 + rng.lognormal(3, 0.7, count).astype(int))
    share = rng.uniform(0.1, 0.6)
    common = share**0.5 * rng.normal(size=(count, columns))[group]
    return group, common + (1 - share) ** 0.5 * rng.normal(size=common.shape)


def rejects(tests: dict[str, Callable[[float], float]], step: float) -> Row:
    """Size at the effect of 1, and power at `step` from it."""
    return {
        f"{name} {label}": test(value) < 0.05
        for name, test in tests.items()
        for label, value in (("size", 1), ("power", 1 + step))
    }


def bootstrap(low: int, high: int, rng: Rng) -> Row:
    group, columns = in_clusters(rng, low, high, 4)
    data = linear(rng, columns[:, 3], columns, rng.uniform(0.6, 1.2)).assign(group=group)
    res = nb.NPIV.from_formula("y ~ w + [x ~ z]", data).fit(
        **clustered("group"), inference="textbook"
    )
    tests = {
        "its": lambda value: res.wild_bootstrap("x", value, draws=999).pvalue,
        "textbook": lambda value: res.t_test(f"x = {value}").pvalue.item(),
    }
    return rejects(tests, 0.5)


def weak(test: str, regressors: int, cov_type: str, rng: Rng) -> Row:
    """The first-stage F of each regressor is from about 1 to 30."""
    n, count = rng.integers(200, 1000), rng.integers(regressors + 1, 8)
    z, v = rng.normal(size=(n, count)), rng.normal(size=(n, regressors))
    slopes = rng.normal(size=(count, regressors)) * (rng.uniform(0, 30, regressors) / n) ** 0.5
    x, e = z @ slopes + v, v @ rng.uniform(0.3, 1, regressors) + 0.5 * rng.normal(size=n)
    scale = 1 if cov_type == "nonrobust" else 0.3 + rng.uniform(0.3, 1) * np.abs(z[:, 0])
    xs, zs = [f"x{i}" for i in range(regressors)], [f"z{i}" for i in range(count)]
    data = pd.DataFrame(np.column_stack([x, z]), columns=xs + zs).assign(y=x.sum(1) + scale * e)
    model = nb.NPIV.from_formula(f"y ~ [{' + '.join(xs)} ~ {' + '.join(zs)}]", data)
    res = model.fit(cov_type=cov_type)
    textbook = model.fit(cov_type=cov_type, inference="textbook")
    tests = {
        "its": lambda value: getattr(res, test)(value, variable="x0").pvalue,
        "textbook": lambda value: textbook.t_test(f"x0 = {value}").pvalue.item(),
    }
    return rejects(tests, -0.5)


def step_down(low: int, high: int, rng: Rng) -> Row:
    """Size is the chance of any false rejection. Only the first outcome has an effect."""
    count = rng.integers(5, 16)
    group, columns = in_clusters(rng, low, high, count + 3)
    data = pd.DataFrame({"z": columns[:, 0], "x": columns[:, 0] + columns[:, 1], "group": group})
    common = rng.uniform(0, 2) * columns[:, 2] + 0.5 * columns[:, 1]
    for i in range(count):
        data[f"y{i}"] = (columns[:, 3 + i] + common) / (1 + common.var()) ** 0.5
    data["y0"] += 0.4 * data.x
    model = nb.NPIV.from_formula(" + ".join(data.columns[3:]) + " ~ [x ~ z]", data)
    pvalues = {
        "its": model.fit(**clustered("group")).adjusted_pvalues(draws=1999),
        "textbook": model.fit(**clustered("group"), inference="textbook").to_frame().pvalue,
    }
    return {
        f"{name} {label}": (own.iloc[part] < 0.05).any()
        for name, own in pvalues.items()
        for label, part in (("size", slice(1, None)), ("power", slice(1)))
    }


SPATIAL = [
    "places spread evenly",
    "places gathered in towns",
    "absorbed regions",
    "a panel with both effects",
    "a weak instrument",
    "the slope of a spline",
    "independent errors",
    "a cutoff that is too short",
]
SHIFT_SHARE = [
    "similar sectors",
    "a few large sectors",
    "skewed shocks",
    "clustered shocks",
    "shocks not given",
    "a weak instrument",
]
AR, CLR = "anderson_rubin_test", "conditional_lr_test"
TABLES: dict[str, dict[str, Callable[[Rng], Row]]] = {
    "spatial": {kind: partial(spatial, kind) for kind in SPATIAL},
    "shift-share": {kind: partial(shift_share, kind) for kind in SHIFT_SHARE},
    "tests": {
        "wild bootstrap, 6 to 11 clusters": partial(bootstrap, 6, 11),
        "wild bootstrap, 12 to 30 clusters": partial(bootstrap, 12, 30),
        "Anderson-Rubin, one of two regressors, homoskedastic": partial(weak, AR, 2, "nonrobust"),
        "Anderson-Rubin, one of two regressors, robust": partial(weak, AR, 2, "robust"),
        "CLR, one regressor, homoskedastic": partial(weak, CLR, 1, "nonrobust"),
        "CLR, one regressor, robust": partial(weak, CLR, 1, "robust"),
        "CLR, one of two regressors, homoskedastic": partial(weak, CLR, 2, "nonrobust"),
        "Romano-Wolf, 10 to 20 clusters": partial(step_down, 10, 20),
        "Romano-Wolf, 30 to 80 clusters": partial(step_down, 30, 80),
    },
}


def one_draw(table: str, family: str, seed: list[int]) -> Row:
    warnings.simplefilter("ignore")
    return TABLES[table][family](np.random.default_rng(seed))


def summarised(draws: list[Row]) -> dict[str, str]:
    table = pd.DataFrame(draws).astype(float)
    return {
        name: f"{own.median():.2f}" if name.startswith("width") else f"{100 * own.mean():.1f}"
        for name, own in table.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="update docs/design-methods.md")
    args = parser.parse_args()
    for table in args.tables:
        jobs = [
            (table, family, [args.seed, i, draw])
            for i, family in enumerate(TABLES[table])
            for draw in range(args.draws)
        ]
        draws = in_parallel(one_draw, jobs)
        rows = {
            family: summarised(draws[i * args.draws : (i + 1) * args.draws])
            for i, family in enumerate(TABLES[table])
        }
        frame = pd.DataFrame(rows).T.reset_index(names="family")
        if table == "shift-share":
            frame = frame.drop(columns="textbook fails")
        publish("design-methods.md", table, markdown(frame), args.write)


if __name__ == "__main__":
    main()
