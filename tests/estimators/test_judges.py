"""Judges without dummies give the fit that their dummies give."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import npiv_bilinear as nb
from npiv_bilinear.judges import terms as judges

pytestmark = pytest.mark.filterwarnings("ignore::npiv_bilinear.NPIVWarning")
ONE, TWO = "y ~ w + [x ~ C(judge)]", "y ~ w + C(year) + [x + t ~ z + C(judge)]"
EFFECTS = {"absorb": ["court", "year"], "weights": "weight"}


def cases(rows, count, seed=0):
    """A few judges hear one case, and each of the others sits in one court or two."""
    rng = np.random.default_rng(seed)
    judge = np.append(np.arange(4), rng.integers(4, count, rows - 4))
    court = (judge + (rng.random(rows) < 0.2) * (judge % 3 == 0)) // 5
    z, w, v, e, q = rng.normal(size=(5, rows))
    x, t = rng.normal(size=(2, count))[:, judge] + [v + w, q + z]
    columns = {"judge": judge, "court": court, "year": rng.integers(6, size=rows), "z": z, "w": w}
    columns |= {"town": rng.integers(rows // 4, size=rows), "weight": rng.uniform(0.3, 2, rows)}
    return pd.DataFrame({"y": x + t / 2 + v + e * (1 + w**2) / 2, "x": x, "t": t, **columns})


def clustered(groups, **options):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups, **options}}


@pytest.fixture
def both(monkeypatch):
    def fits(formula, built, fitted):
        data = cases(600, 40)
        dense = nb.NPIV.from_formula(formula, data, **built).fit(**fitted)
        monkeypatch.setattr(judges, "MOST_LEVELS", 20)
        sparse = nb.NPIV.from_formula(formula, data, **built).fit(**fitted)
        assert sparse._run.problem.judges and not dense._run.problem.judges
        return sparse, dense

    return fits


@pytest.mark.parametrize(
    ("formula", "built", "fitted"),
    [
        (ONE, {}, {}),
        (ONE, EFFECTS, {}),
        (ONE, EFFECTS, clustered("town")),
        (ONE, EFFECTS, clustered("court")),
        (ONE, {}, clustered("judge")),
        (ONE, {"absorb": "year"}, clustered(["town", "court"])),
        (ONE, EFFECTS, {"cov_type": "nonrobust", "estimator": "fuller"}),
        (ONE, EFFECTS, {"cov_type": "HC1", "estimator": "liml"}),
        (ONE, EFFECTS, clustered("town") | {"assume_solvable": "both"}),
        (ONE, {}, {"estimator": "ujive"}),
        (ONE, EFFECTS, clustered("town") | {"estimator": "ujive"}),
        (TWO, {"weights": "weight"}, {}),
        (TWO, {"absorb": "court"}, clustered("town")),
        ("y ~ 0 + w + [x ~ C(judge):C(year > 2)]", {}, {}),
    ],
)
def test_as_with_dummies(both, formula, built, fitted):
    sparse, dense = both(formula, built, fitted)
    assert_frame_equal(sparse.to_frame(), dense.to_frame(), rtol=1e-6)
    rivals = dense.compare()
    assert_frame_equal(sparse.compare().loc[rivals.index], rivals, rtol=1e-6)
    ours, right = (res.diagnostics.first_stage for res in (sparse, dense))
    critical = "effective_f_critical"
    assert_frame_equal(ours.drop(columns=critical), right.drop(columns=critical), rtol=1e-5)
    # Its bound on the bias is 1, which is near the exact one only with hundreds of judges.
    assert not (ours[critical] < right[critical]).any()
    assert not (ours[critical] > 1.5 * right[critical]).any()
    for name in ("sargan", "wu_hausman", "cragg_donald"):
        assert str(getattr(sparse.diagnostics, name)) == str(getattr(dense.diagnostics, name))


def test_nothing_takes_the_stand_ins_for_instruments(both):
    res, _ = both(ONE, {}, {})
    for ask in (
        res.first_stage,
        res.reduced_form,
        res.leave_one_out,
        lambda: res.plot_primary_residual("w"),
        res.model.matrices,
        res.diagnostics.first_stage_table,
        lambda: res.nuisances,
        lambda: res.diagnostics.endogeneity,
        lambda: res.diagnostics.underidentification,
        lambda: res.model.fit(estimator="gmm"),
        lambda: res.model.fit(crossfit=nb.CrossFit()),
        lambda: res.model.fit(cov_type="HAC", cov_kwds={"maxlags": 1}),
    ):
        with pytest.raises(nb.OptionError, match=r"C\(judge\) has too many levels"):
            ask()
    assert "too many levels" in res.diagnostics.primary.reason
    assert "too many levels" in res.anderson_rubin_test().reason
    named = nb.NPIV.from_formula("y ~ w + [x ~ C(judge, Treatment)]", cases(600, 40)).fit()
    assert_allclose(named.conf_int(), res.conf_int())
    assert len(named.first_stage().params) == 41


def test_the_results_are_whole(both):
    res, dense = both(ONE, {}, clustered("town"))
    assert_allclose(res.predict(cases(50, 10)), dense.predict(cases(50, 10)))
    assert_allclose(res.ols().bse, dense.ols().bse)
    assert_allclose(res.t_test("x + w = 0").conf_int(), dense.t_test("x + w = 0").conf_int())
    text = str(res.summary())
    assert "C(judge) (39 columns)" in text
    assert "C(judge)" in str(nb.summary_table([res]))
    assert str(pickle.loads(pickle.dumps(res)).summary()) == text
    res.remove_data()
    assert str(res.summary()) == text
    assert_allclose(res.diagnostics.first_stage["f"], dense.diagnostics.first_stage["f"], 1e-5)


def test_judges_that_the_effects_span_are_refused(both):
    both(ONE, {}, {})
    with pytest.raises(nb.IdentificationError, match=r"instruments \(C\(judge\)\) say nothing"):
        nb.NPIV.from_formula(ONE, cases(600, 40), absorb="judge")


def test_more_judges_than_a_model_has_columns():
    data = cases(30_000, 6_000).eval("y = y - t / 2")
    tracemalloc.start()
    model = nb.NPIV.from_formula(ONE, data, absorb="court")
    two_stage, ujive = model.fit(), model.fit(estimator="ujive")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 6_000 / 20
    assert two_stage.conf_int(method="wald").loc["x", 0] > 1
    for res in (two_stage, ujive):
        lower, upper = res.conf_int().loc["x"]
        assert 0.9 < lower < 1 < upper < 1.25


@pytest.mark.parametrize(
    "instruments", ["C(judge):C(year)", "C(judge) * C(year)", "C(judge):late:C(year % 3)"]
)
def test_crossed_categories_count_by_their_cells(instruments):
    data = cases(6000, 120).eval("late = year > 2").eval("cell = 10 * judge + year")
    res, right = (
        nb.NPIV.from_formula(f"y ~ C(year) + [x ~ {terms}]", data).fit()
        for terms in (instruments, "C(cell)")
    )
    assert res._run.problem.judges
    assert_frame_equal(res.to_frame(), right.to_frame(), rtol=1e-6)
