"""Shift-share errors against their formulas on dense arrays."""

import numpy as np
import pandas as pd
import pytest
from conftest import draw
from literal import assert_same, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse, stats

import npiv_bilinear as nb

FORMULA, SECTORS = "y ~ w + total + late + [x ~ z]", 40
rng = np.random.default_rng(0)
SHARES = rng.dirichlet(np.full(SECTORS, 0.1), 400) * rng.uniform(0.3, 1, (400, 1))
SHOCKS, LATE, GROUPS = rng.normal(size=SECTORS), np.arange(SECTORS) % 2, np.arange(SECTORS) // 2
GIVEN = {"shares": SHARES, "shocks": SHOCKS, "shock_controls": LATE, "groups": GROUPS}


@pytest.fixture(scope="module")
def regions():
    data = draw().assign(z=SHARES @ SHOCKS, total=SHARES.sum(axis=1), late=SHARES @ LATE)
    return data.assign(x=data.x + 3 * data.z, y=data.y + SHARES @ np.cos(np.arange(SECTORS)))


def fitted(data, formula=FORMULA, inference="default", **options):
    return fit(
        formula,
        data,
        weights="weight",
        cov_type="shift_share",
        cov_kwds=GIVEN | options,
        inference=inference,
    )


def net(data, columns, on):
    root = np.sqrt(data[["weight"]].to_numpy())
    return columns - on @ np.linalg.lstsq(root * on, root * columns, rcond=None)[0]


@pytest.mark.parametrize("with_shocks", [False, True])
def test_the_error_and_the_set_with_the_null_imposed(regions, with_shocks):
    w = regions.weight.to_numpy()
    y, x, z = net(
        regions, regions[["y", "x", "z"]].to_numpy(), matrix("w + total + late", regions)
    ).T
    r = np.linalg.lstsq(SHARES * w[:, None] ** 0.5, z * w**0.5, rcond=None)[0]
    beta = (w * z) @ y / ((w * z) @ x)

    def by_cluster(values):
        return np.bincount(GROUPS, r * ((w * values) @ SHARES))

    options = {} if with_shocks else {"shocks": None}
    textbook = fitted(regions, inference="textbook", **options)
    assert textbook.bse["x"] == approx(np.linalg.norm(by_cluster(y - beta * x)) / abs((w * z) @ x))
    if with_shocks:
        p = w @ SHARES
        r = SHOCKS - (np.bincount(LATE, p * SHOCKS) / np.bincount(LATE, p))[LATE]
    res, leverage = fitted(regions, **options), by_cluster(z).clip(0) / by_cluster(z).clip(0).sum()
    assert res.bse["x"] ** 2 == approx(
        np.sum(by_cluster(y - beta * x) ** 2 / (1 - leverage)) / ((w * z) @ x) ** 2
    )
    assert res.df["x"] == approx(1 / np.sum(leverage**2) - 1)
    (ends,), wald = res.anderson_rubin().to_numpy(), res.conf_int(method="wald").loc["x"]
    for end in ends:
        assert abs((w * z) @ (y - end * x)) / np.linalg.norm(by_cluster(y - end * x)) == approx(
            stats.norm.isf(0.025)
        )
    assert_allclose(res.conf_int().loc["x"], [min(ends[0], wald[0]), max(ends[1], wald[1])])
    imposed = res._inference.intervals.others[0]
    assert_allclose(np.array(imposed.bounds(0.05))[:, -1], ends)
    assert imposed.pvalues()[-1] == approx(res.anderson_rubin_test(0).pvalue)


def test_the_regression_on_shocks_and_rotembergs_weights(regions):
    res = fitted(regions)
    level, weights = res.shock_level(), res.rotemberg_weights()
    assert level.params["x"] == approx(res.params["x"]) and level.nobs == SECTORS
    # With no small-sample treatment, its error is that with the shocks' own residuals.
    plain = fitted(regions, use_correction=False)
    assert plain.shock_level().bse["x"] == approx(plain.bse["x"])
    assert weights.weight.sum() == approx(1) and weights.weight @ weights.estimate == approx(
        res.params["x"]
    )
    alone = fit(FORMULA, regions.assign(z=SHARES[:, weights.index[0]]), weights="weight")
    assert weights.estimate.iloc[0] == approx(alone.params["x"])
    widths = [bar.get_width() for bar in res.plot_rotemberg_weights(top=3).patches]
    assert sorted(np.abs(widths)) == approx(sorted(weights.weight.abs())[-3:])


def test_a_regression_on_the_shift_share_variable(regions):
    model = nb.OLS.from_formula("y ~ w + total + late + z", regions, weights="weight")
    res = model.fit(cov_type="shift_share", cov_kwds=GIVEN | {"variable": "z"})
    assert_same(res, fitted(regions).reduced_form(), names=["z"])
    assert res.shock_level().params["z"] == approx(res.params["z"])
    with pytest.raises(nb.OptionError, match="variable"):
        model.fit(cov_type="shift_share", cov_kwds=GIVEN)


def test_shares_in_any_form(regions):
    data = regions.assign(y=regions.y.mask(regions.index < 5)).set_axis(regions.index[::-1] + 7)
    names = [f"s{i}" for i in range(SECTORS)]
    frame = pd.DataFrame(SHARES, data.index, names)
    labelled = {
        key: pd.Series(GIVEN[key], names)[::-1] for key in ("shocks", "shock_controls", "groups")
    }
    labelled["shock_controls"] = labelled["shock_controls"].map({0: "early", 1: "late"})
    expected = fitted(data)
    for given in (
        {"shares": sparse.coo_matrix(SHARES), "shocks": 100 * SHOCKS},
        {"shares": frame.sort_index().assign(unused=0.0), **labelled},
        {"shares": frame.astype(pd.SparseDtype(float, 0)), **labelled},
        {"shares": names, **labelled},
    ):
        assert_allclose(fitted(data.join(frame), **given).conf_int(), expected.conf_int())


def test_of_collinear_sectors_the_later_goes(regions):
    twice = {"shares": np.hstack([SHARES, SHARES[:, :1]]), "groups": np.append(GROUPS, 5)}
    none = {"shocks": None, "shock_controls": None}
    assert_same(fitted(regions, **twice, **none), fitted(regions, **none), 1e-6, ["x"])


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"shares": SHARES.T}, "shape"),
        ({"shares": SHARES[::-1]}, "do not match"),
        ({"shares": SHARES[::-1], "shocks": None}, "do not match"),
        ({"shocks": SHOCKS[::-1]}, "do not match"),
        ({"shares": -SHARES}, "negative"),
        ({"shares": SHARES * np.nan}, "finite"),
        ({"shares": "total"}, "matrix of numbers"),
        ({"shocks": SHOCKS[1:]}, "shocks needs a value"),
        ({"groups": "firm"}, "each sector"),
        ({"groups": 0 * GROUPS}, "one cluster"),
        (
            {"shares": pd.DataFrame(SHARES).add_prefix("s"), "shocks": pd.Series(SHOCKS)},
            "lacks the sectors",
        ),
    ],
)
def test_bad_shares(regions, options, naming):
    with pytest.raises(nb.DataError, match=naming):
        fitted(regions, **options)


def test_a_missing_control_is_named(regions):
    with pytest.warns(nb.CovarianceWarning, match="sum of the shares"):
        res = fitted(regions, "y ~ w + late + [x ~ z]")
    assert "sum of the shares" in " ".join(res.summary().notes)
    with pytest.raises(nb.OptionError, match="sum of the shares"):
        res.shock_level()
