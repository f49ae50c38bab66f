"""UJIVE for thousands of judges, against a plain sparse computation in SciPy. Linux only."""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

import npiv_bilinear as nb

from .report import machine, markdown, publish
from .speed import megabytes

# The sizes of the patent data of Farre-Mensa, Hegde and Ljungqvist (2020).
ROWS, EXAMINERS, UNITS, YEARS = 34_435, 5_915, 491, 6
# The dummies are collinear, and this much on the diagonal lets them be factored.
RIDGE = 1e-9


def applications() -> pd.DataFrame:
    """Caseloads are skewed, and some examiners move to another art unit."""
    rng = np.random.default_rng(0)
    caseload = rng.lognormal(0, 1.2, EXAMINERS)
    further = rng.choice(EXAMINERS, ROWS - EXAMINERS, p=caseload / caseload.sum())
    examiner, year = np.append(np.arange(EXAMINERS), further), rng.integers(YEARS, size=ROWS)
    first, second = rng.integers(UNITS, size=(2, EXAMINERS))
    moved = year >= rng.integers(1, 3 * YEARS // 2, EXAMINERS)[examiner]
    cell = np.where(moved, second[examiner], first[examiner]) * YEARS + year
    quality, noise = rng.normal(size=(2, ROWS))
    granted = 1.0 * (0.5 * rng.normal(size=EXAMINERS)[examiner] + quality > -0.4)
    y = 0.3 * granted + 0.2 * quality + 0.7 * noise
    return pd.DataFrame({"y": y, "granted": granted, "examiner": examiner, "cell": cell})


def ours(data: pd.DataFrame) -> float:
    """With the error, the default interval and the strength of the first stage."""
    warnings.simplefilter("ignore", nb.WeakInstrumentWarning)
    model = nb.NPIV.from_formula("y ~ [granted ~ C(examiner)]", data, absorb="cell")
    return model.fit(estimator="ujive").params["granted"]


def _regress(data: pd.DataFrame, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The residuals of x and y on some dummies, and each row's leverage."""
    rows, values = np.arange(len(data)), data[["granted", "y"]].to_numpy()
    sets = [sparse.csr_array((np.ones(len(rows)), (rows, pd.factorize(data[n])[0]))) for n in names]
    dummies = sparse.hstack(sets).tocsr()
    gram = dummies.T @ dummies + RIDGE * sparse.identity(dummies.shape[1])
    solve = splu(gram.tocsc(), permc_spec="MMD_AT_PLUS_A").solve
    parts = (dummies[start : start + 500].T for start in range(0, len(rows), 500))
    leverage = np.concatenate([part.multiply(solve(part.toarray())).sum(axis=0) for part in parts])
    return values - dummies @ solve(dummies.T @ values), leverage


def plain(data: pd.DataFrame) -> float:
    """The estimate alone: a sparse LU of the normal equations, and a solve for each leverage."""
    errors, of_instruments = _regress(data, ["cell", "examiner"])
    used = of_instruments < 1 - 1e-6
    net, of_controls = _regress(data[used], ["cell"])
    p = net[:, 0] - (1 - of_controls) / (1 - of_instruments[used]) * errors[used, 0]
    return p @ net[:, 1] / (p @ net[:, 0])


CONTENDERS = {"npiv_bilinear": ours, "plain SciPy": plain}


def measure(name: str) -> dict[str, str]:
    data, start = applications(), time.process_time()
    estimate = CONTENDERS[name](data)
    return {
        "UJIVE by": name,
        "estimate": f"{estimate:.6f}",
        "processor seconds": f"{time.process_time() - start:.1f}",
        "peak memory, MB": f"{megabytes('VmHWM'):,.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/estimators.md")
    args = parser.parse_args()
    # Each runs in a new process, so that the peak is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = markdown(pd.DataFrame(pool.map(measure, CONTENDERS)))
    publish("estimators.md", "judges", f"{table}\n\n{machine(['scipy'])}", args.write)


if __name__ == "__main__":
    main()
