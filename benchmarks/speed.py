"""Time and memory beside the peers, from formula and frame to a printed summary."""

import argparse
import contextlib
import gc
import io
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import npiv_bilinear as nb

from .families import clustered
from .report import machine, markdown, publish

CONTROLS = " + ".join(f"w{i}" for i in range(10))
LINEAR = f"y ~ {CONTROLS} + [x ~ z0 + z1 + z2]"
PEER_LINEAR = f"y ~ {CONTROLS} | x ~ z0 + z1 + z2"
SPLINES = f"y ~ {CONTROLS} + [spline(x, df=8) ~ spline(z0, df=12)]"


def linear_data(n: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    columns = {name: rng.standard_normal(n) for name in [*CONTROLS.split(" + "), "z0", "z1", "z2"]}
    v = rng.standard_normal(n)
    x = 0.7 * columns["z0"] + 0.2 * (columns["z1"] + columns["z2"] + columns["w0"]) + 0.6 * v
    y = x + columns["w0"] - columns["w1"] + 0.5 * v + rng.standard_normal(n)
    return pd.DataFrame(columns | {"x": x, "y": y}, copy=False)


def panel_data(n: int = 10**6, in_order: bool = False) -> pd.DataFrame:
    """Each unit is seen in about half of 20 periods. There are a hundredth as many firms."""
    data, rng = linear_data(n), np.random.default_rng(1)
    unit, period = np.divmod(rng.choice(2 * n, n, replace=False), 20)
    firm = rng.integers(n // 100, size=n)
    data = data.assign(unit=unit, period=period, firm=firm, x=data.x + np.sin(unit))
    data["y"] += 2 * np.sin(unit) + period / 10 + np.cos(firm)
    return data.sort_values(["unit", "period"], ignore_index=True) if in_order else data


def clustered_data() -> pd.DataFrame:
    state = np.random.default_rng(1).integers(50, size=10**6)
    return linear_data(10**6).assign(state=state)


def census_data(path: str | None) -> pd.DataFrame:
    """Angrist and Krueger's extract if there is a file of it, else data of the same shape."""
    if path:
        return pd.read_csv(path, usecols=["lwage", "educ", "qob", "yob", "sob"])
    rng, n = np.random.default_rng(0), 329_509
    qob, ability = rng.integers(1, 5, n), rng.standard_normal(n)
    educ = np.round(12.7 + 0.1 * qob + 3 * ability)
    columns = {"lwage": 5 + 0.08 * educ + 0.05 * ability + rng.normal(0, 0.6, n), "educ": educ}
    states = np.array([f"S{i}" for i in range(51)])[rng.integers(51, size=n)]
    return pd.DataFrame(columns | {"qob": qob, "yob": rng.integers(1930, 1940, n), "sob": states})


def ours(formula: str, model: dict[str, Any], fit: dict[str, Any], data: pd.DataFrame) -> Any:
    return lambda: str(nb.NPIV.from_formula(formula, data, **model).fit(**fit).summary())


def pyfixest(formula: str, vcov: Any, data: pd.DataFrame) -> Any:
    from pyfixest import feols

    return lambda: feols(formula, data, vcov=vcov).summary()


def pyfixest_census(data: pd.DataFrame) -> Any:
    """The instruments' dummies are made beforehand, which is not timed."""
    parts = [pd.get_dummies(data.yob), pd.get_dummies(data.sob, drop_first=True)]
    cells = np.hstack(
        [part.to_numpy() & (data.qob == q).to_numpy()[:, None] for part in parts for q in (2, 3, 4)]
    )
    dummies = pd.DataFrame(cells.astype(float)).add_prefix("d")
    formula = f"lwage ~ C(yob) + C(sob) | educ ~ {' + '.join(dummies.columns)}"
    return pyfixest(formula, "hetero", pd.concat([data, dummies], axis=1))


def linearmodels(data: pd.DataFrame) -> Any:
    from linearmodels.iv import IV2SLS

    return lambda: str(IV2SLS.from_formula(LINEAR.replace("~", "~ 1 +", 1), data).fit().summary)


def our_band(data: pd.DataFrame) -> Any:
    return lambda: (
        nb.NPIV.from_formula("y ~ [spline(x) ~ spline(z)]", data).select_sieve().curve("x")
    )


def pynpiv_band(data: pd.DataFrame) -> Any:
    from npiv import npiv

    grid = np.linspace(*np.quantile(data.x, [0.05, 0.95]), 100)[:, None]
    y, x, z = data.y.to_numpy(), data[["x"]].to_numpy(), data[["z"]].to_numpy()
    return lambda: npiv(y, x, z, X_eval=grid, progress=False)


@dataclass(frozen=True)
class Work:
    label: str
    data: Callable[[], pd.DataFrame]
    contenders: dict[str, Callable[[pd.DataFrame], Callable[[], Any]]]


def works(census: str | None) -> dict[str, Work]:
    linear, slope = partial(ours, LINEAR, {}, {}), {"targets": [nb.AverageDerivative("x")]}
    peers = {
        "pyfixest": partial(pyfixest, PEER_LINEAR, "hetero"),
        "linearmodels": linearmodels,
    }
    quarters = "lwage ~ C(yob) + C(sob) + [educ ~ C(qob):C(yob) + C(qob):C(sob)]"
    million, splines = partial(linear_data, 10**6), partial(ours, SPLINES, slope, {})
    return {
        "small": Work("linear, n = 3,000", partial(linear_data, 3000), {"ours": linear} | peers),
        "tenth": Work("linear, n = 100,000", partial(linear_data, 10**5), {"ours": linear}),
        "linear": Work("linear, n = 1 million", million, {"ours": linear} | peers),
        "tenfold": Work("linear, n = 10 million", partial(linear_data, 10**7), {"ours": linear}),
        "cluster": Work(
            "linear, n = 1 million, 50 clusters",
            clustered_data,
            {
                "ours": partial(ours, LINEAR, {}, clustered("state")),
                "pyfixest": partial(pyfixest, PEER_LINEAR, {"CRV1": "state"}),
            },
        ),
        "census": Work(
            "Angrist-Krueger, 180 instruments" + ", simulated" * (census is None),
            partial(census_data, census),
            {"ours": partial(ours, quarters, {}, {}), "pyfixest": pyfixest_census},
        ),
        "splines_tenth": Work(
            "splines, n = 100,000", partial(linear_data, 10**5), {"ours": splines}
        ),
        "splines": Work("splines, n = 1 million", million, {"ours": splines}),
        "splines_tenfold": Work(
            "splines, n = 10 million", partial(linear_data, 10**7), {"ours": splines}
        ),
        "crossfit": Work(
            "splines, n = 1 million, 5 folds",
            million,
            {"ours": partial(ours, SPLINES, slope, {"crossfit": nb.CrossFit()})},
        ),
        "band": Work(
            "chosen sieve and band, n = 20,000",
            lambda: nb.datasets.simulate("smooth", 20_000).data,
            {"ours": our_band, "pynpiv": pynpiv_band},
        ),
    }


def megabytes(field: str) -> float:
    """A line of Linux's account of this process's memory."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure(
    work: Work, contender: str, repeats: int, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, float, float]:
    """The median time after one warm-up, and that first run's peak and extra memory in MB."""
    run, times = work.contenders[contender](work.data()), []
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    with contextlib.redirect_stdout(io.StringIO()):
        run()
        peak = megabytes("VmHWM")
        for _ in range(repeats):
            gc.collect()
            start = clock()
            run()
            times.append(clock() - start)
    return statistics.median(times), peak, peak - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"any of {', '.join(works(None))}")
    parser.add_argument(
        "--census", help="a CSV of lwage, educ, qob, yob and sob from the 1980 census"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    known, rows = works(args.census), []
    if args.child:
        print(*measure(known[args.works[0]], args.child, args.repeats))
        return
    for key in args.works or known:
        base = 0.0
        for contender in ["ours"] if args.no_peers else known[key].contenders:
            command = [
                sys.executable,
                "-m",
                __spec__.name,
                key,
                "--child",
                contender,
                f"--repeats={args.repeats}",
            ]
            output = subprocess.check_output(
                command + [f"--census={args.census}"] * bool(args.census)
            )
            seconds, peak, extra = map(float, output.split())
            base = base or seconds
            rows.append(
                {
                    "work": known[key].label if contender == "ours" else "",
                    "package": contender.replace("ours", "npiv_bilinear"),
                    "seconds": f"{seconds:.3g}",
                    "times ours": "" if contender == "ours" else f"{seconds / base:.1f}",
                    "peak MB": f"{peak:,.0f}",
                    "extra MB": f"{extra:,.0f}",
                }
            )
            print(*rows[-1].values(), file=sys.stderr, flush=True)
    packages = ["numpy", "pandas"] + ["pyfixest", "linearmodels", "pynpiv"] * (not args.no_peers)
    publish(
        "speed.md", "speed", f"{markdown(pd.DataFrame(rows))}\n\n{machine(packages)}", args.write
    )


if __name__ == "__main__":
    main()
