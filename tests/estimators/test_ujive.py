"""UJIVE against its formula in dense matrices."""

import numpy as np
import pytest
from conftest import draw
from literal import LINEAR, PLAIN, assert_same, fit, matrix
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space, orth

import npiv_bilinear as nb


def maker(terms, data):
    basis = orth(np.sqrt(data.weight.to_numpy())[:, None] * matrix(terms, data))
    return np.eye(len(data)) - basis @ basis.T


def literal(data, controls, instruments, units):
    """The slopes on x and t, and each unit's influence. The rows are in the order of `units`."""
    data = data[np.diag(maker(f"{controls} + {instruments}", data)) > 1e-9]
    w, z = maker(controls, data), maker(f"{controls} + {instruments}", data)
    kept, scales = [], []
    for rows in data.groupby(units).indices.values():
        own_w, own_z = w[np.ix_(rows, rows)], z[np.ix_(rows, rows)]
        alone = own_w @ null_space(np.vstack([own_z, np.zeros(len(rows))]), rcond=1e-9)
        kept.append(np.eye(len(rows)) - alone @ np.linalg.pinv(np.round(alone, 12), rcond=1e-6))
        scales.append(kept[-1] @ own_w @ np.linalg.pinv(own_z, rcond=1e-9))
    g = block_diag(*kept) @ w - block_diag(*scales) @ z
    same = data[units].to_numpy() == data[units].to_numpy()[:, None]
    assert np.abs(g * same).max() < 1e-8
    both = w @ (np.sqrt(data.weight.to_numpy())[:, None] * data[["x", "t", "y"]].to_numpy())
    x, y = both[:, :2], both[:, 2:]
    bread = np.linalg.inv((g @ x).T @ x)
    e = y - x @ (slopes := bread @ (g @ x).T @ y)
    influence = (w @ g @ x * e + z @ x * (g.T @ e)) @ bread.T
    return slopes[:, 0], influence.T @ same @ influence


@pytest.mark.parametrize("units", ["row", "firm", "s"])
@pytest.mark.parametrize("absorb", [[], ["year"], ["year", "g", "a"]])
def test_against_the_formula(units, absorb):
    data = draw(300).assign(row=np.arange(300))
    # Some judges have one case, some have all theirs in one firm, and the rest move.
    judge = np.select([data.row < 6, data.firm < 4], [100 + data.row, 50 + data.firm], data.row % 9)
    data = data.assign(judge=judge).sort_values(units)
    cluster = {"cov_type": "cluster", "cov_kwds": {"groups": units, "use_correction": False}}
    res = fit(
        "y ~ w + [x + t ~ z + q + C(judge)]",
        data.sample(frac=1, random_state=0),
        weights="weight",
        absorb=absorb,
        estimator="ujive",
        **(PLAIN if units == "row" else cluster),
    )
    controls = " + ".join(["w", *(f"C({name})" for name in absorb)])
    slopes, covariance = literal(data, controls, "z + q + C(judge)", units)
    assert_allclose(res.params[["x", "t"]], slopes, rtol=1e-6)
    assert_allclose(res.cov_params().loc[["x", "t"], ["x", "t"]], covariance, rtol=1e-5)


@pytest.mark.parametrize("absorb", [[], ["court"], ["court", "s"]])
def test_large_clusters_with_many_judges(absorb):
    data = draw(1800).assign(court=np.arange(1800) // 450)
    # Some judges stay in one court, a few have one case, and the others move.
    moving = np.random.default_rng(0).integers(560, size=1800)
    data["judge"] = np.where(data.firm < 6, 1000 + 10 * data.court + data.firm, moving)
    cluster = {"cov_type": "cluster", "cov_kwds": {"groups": "court", "use_correction": False}}
    formula = "y ~ w + [x + t ~ z + q + C(judge)]"
    res = fit(formula, data, weights="weight", absorb=absorb, estimator="ujive", **cluster)
    assert res._run.problem.judges
    controls = " + ".join(["w", *(f"C({name})" for name in absorb)])
    slopes, covariance = literal(data, controls, "z + q + C(judge)", "court")
    assert_allclose(res.params[["x", "t"]], slopes, rtol=1e-6)
    assert_allclose(res.cov_params().loc[["x", "t"], ["x", "t"]], covariance, rtol=1e-5)


def test_the_controls_are_regressed_on_what_the_slopes_leave(data):
    res = fit(LINEAR, data, estimator="ujive")
    assert_allclose(matrix("w", data).T @ res.resid, 0, atol=1e-9)
    shifted = fit(LINEAR, data.assign(y=data.y + 10 + 3 * data.w), estimator="ujive")
    assert_allclose(shifted.params - res.params, [10, 3, 0], atol=1e-9)
    assert_allclose(shifted.bse, res.bse)


def test_the_textbook_errors_take_the_instrument_as_known(data):
    data = data.assign(weight=1.0)
    w, z = maker("w", data), maker("w + z + q", data)
    p = (w - (np.diag(w) / np.diag(z))[:, None] * z) @ data.x.to_numpy()
    known = data.assign(p=p)
    for cov_type in ("nonrobust", "HC1"):
        found = fit(LINEAR, data, estimator="ujive", cov_type=cov_type)
        assert_same(found, fit("y ~ w + [x ~ p]", known, cov_type=cov_type))


def test_it_needs_units_to_leave_out(data):
    for cov_type, options, cause in (
        ("cluster", {"groups": "firm"}, "judges are the clusters"),
        ("cluster", {"groups": ["g", "year"]}, "two-way clusters"),
        ("HAC", {"maxlags": 2}, "HAC"),
    ):
        with pytest.raises(nb.NPIVError, match=cause):
            fit(
                "y ~ w + [x ~ C(firm)]",
                data,
                estimator="ujive",
                cov_type=cov_type,
                cov_kwds=options,
            )
