"""The wild bootstrap against one that refits every draw."""

import itertools

import numpy as np
import pytest
from conftest import draw
from literal import LINEAR, SIEVE, fit, matrix
from pytest import approx

import npiv_bilinear as nb


def by(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


def refitted(data, controls, instruments, null):
    """The t-ratio of the data, and those of every pattern of signs."""
    root = np.sqrt(data[["weight"]].to_numpy())
    w = root * matrix(controls, data)
    clear = np.eye(len(data)) - w @ np.linalg.pinv(w)
    y, x, *z = (clear @ (root * data[["y", "x", *instruments]].to_numpy())).T
    z, u = np.transpose(z), y - null * x
    f = z @ np.linalg.lstsq(np.column_stack([z, u]), x, rcond=None)[0][:-1]

    def ratio(v):
        new_x = clear @ (f + v * (x - f))
        new_u, fitted = clear @ (v * u), z @ np.linalg.lstsq(z, new_x, rcond=None)[0]
        change = fitted @ new_u / (fitted @ new_x)
        return (
            fitted @ new_u / np.linalg.norm(np.bincount(data.c, fitted * (new_u - change * new_x)))
        )

    return ratio(1), np.array(
        [ratio(np.array(v)[data.c]) for v in itertools.product((-1, 1), repeat=8)]
    )


@pytest.mark.parametrize(
    ("absorb", "dummies"),
    [
        (None, "1"),
        ("firm", "C(firm)"),
        (["firm", "year"], "C(firm) + C(year)"),
        (["s", "g[positive]"], "C(s) + g * positive"),
    ],
)
@pytest.mark.parametrize("instruments", [["z"], ["z", "q"], ["x"]])
def test_against_refits(absorb, dummies, instruments):
    data = draw(600).eval("c = firm % 8")
    if instruments == ["x"]:
        res = nb.OLS.from_formula("y ~ x + w", data, absorb=absorb, weights="weight").fit(**by("c"))
    else:
        res = fit(
            f"y ~ w + [x ~ {' + '.join(instruments)}]",
            data,
            absorb=absorb,
            weights="weight",
            **by("c"),
        )
    null = res.params["x"] - res.bse["x"]
    observed, drawn = refitted(data, f"w + {dummies}", instruments, null)
    test, symmetric = (
        res.wild_bootstrap("x", null, weights="rademacher", symmetric=s) for s in (False, True)
    )
    assert np.sort(test._test.sums.statistics(null, 2.0 * test._test.draws - 1)) == approx(
        np.sort(drawn)
    )
    assert test.draws == 256 and test.pvalue == 2 * np.mean(drawn > observed + 1e-9)
    assert symmetric.pvalue == np.mean(abs(drawn) > observed + 1e-9)
    textbook = res.get_robustcov_results(**by("c"), inference="textbook")
    assert test.statistic == approx((res.params["x"] - null) / textbook.bse["x"])


@pytest.mark.parametrize("options", [by("firm"), by("s"), {}])
def test_the_set_inverts_the_test_and_the_rows_order_is_of_no_account(data, options):
    res = fit(LINEAR, data, **options)
    test = res.wild_bootstrap(draws=999)
    (ends,) = test.conf_int(0.1).to_numpy()
    for end, inward in zip(ends, (1e-3, -1e-3), strict=True):
        outside, inside = (
            res.wild_bootstrap("x", end + step, draws=999).pvalue for step in (-inward, inward)
        )
        assert outside <= 0.1 < inside
    if options:
        assert (
            fit(LINEAR, data[::-1], **options).wild_bootstrap("x", ends[0] + 0.1).pvalue
            == res.wild_bootstrap("x", ends[0] + 0.1).pvalue
        )
    assert test.weights == ("webb" if options == by("s") else "rademacher")


def test_an_irrelevant_instrument_has_an_unbounded_set(data):
    found = fit("y ~ w + [x ~ weight]", data, **by("firm")).wild_bootstrap(draws=499).conf_int()
    assert found.lower.iloc[0] == -np.inf and found.upper.iloc[-1] == np.inf


def test_refusals(data):
    for res, target, naming in [
        (fit(LINEAR, data), "w", "one endogenous column"),
        (fit(SIEVE, data), None, "Sieve IV"),
        (fit(LINEAR, data, estimator="liml"), None, "LIML"),
        (fit(LINEAR, data, **by(["firm", "year"])), None, "two-way"),
        (fit(LINEAR, data, cov_type="HAC"), None, "HAC"),
    ]:
        with pytest.raises(nb.OptionError, match=naming):
            res.wild_bootstrap(target)
    with pytest.raises(nb.LimitError, match="too many"):
        fit(LINEAR, data).wild_bootstrap(draws=10**7)
