"""Reports of every kind of fit, and of fits that were pickled or lost their data."""

import copy
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from conftest import draw
from literal import LINEAR, SIEVE, assert_same, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb


@pytest.mark.parametrize(
    "options",
    [
        {"regularization": nb.Tikhonov(iterations=2)},
        {"regularization": None, "assume_solvable": "primary", "use_t": True},
        {"crossfit": nb.CrossFit(repeats=2), "baseline": "linear"},
        {"crossfit": nb.FourWaySplit(), "cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
        {"targets": [nb.Coefficient("w")], "cov_type": "nonrobust", "weights": "weight"},
    ],
)
@pytest.mark.parametrize("formula", [LINEAR, SIEVE, "y ~ w + [x + t ~ z + q]"])
def test_every_format_shows_the_estimates(data, formula, options):
    res = fit(formula, data, **options)
    summary, shown = res.summary(), f"{res.params['w']:.4f}"
    for text in (
        summary.as_text(),
        summary.as_html(),
        summary.as_latex(),
        summary.as_csv(),
        res._repr_html_(),
    ):
        assert shown in text


def test_a_confidence_level_is_not_an_alpha(data):
    res = fit(LINEAR, data)
    for method in (
        res.conf_int,
        res.summary,
        res.compare,
        res.anderson_rubin,
        res.get_prediction().conf_int,
    ):
        with pytest.raises(nb.OptionError, match=r"alpha=0\.05"):
            method(0.95)


EVERY_TERM = (
    "y ~ C(g, Sum) + center(w) + cc(q, df=3) + np.tanh(w).clip(0) + te(cr(s, df=3), cr(year, df=3))"
    " + [bs(x, df=3) + poly(weight, 2) ~ spline(z) + rbf(z, positive, df=6)]"
)


def test_pickles_predict_in_a_new_process(data, tmp_path):
    res = fit(EVERY_TERM, data, crossfit=nb.CrossFit(2))
    assert_same(copy.deepcopy(res), res, 0)
    assert_same(pickle.loads(pickle.dumps(res.model)).fit(crossfit=nb.CrossFit(2)), res)
    (tmp_path / "in").write_bytes(pickle.dumps((res, data)))
    program = (
        "import pickle; res, data = pickle.load(open('in', 'rb'));"
        "pickle.dump((res.predict(data), res.summary()), open('out', 'wb'))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    predictions, summary = pickle.loads((tmp_path / "out").read_bytes())
    assert_allclose(predictions, res.fittedvalues)
    assert str(summary) == str(res.summary())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (SIEVE, {"crossfit": nb.CrossFit()}),
        ("y ~ g + [x ~ s]", {}),
        (SIEVE, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}),
    ],
)
def test_remove_data(formula, options):
    data = draw(30_000)
    targets = [nb.Mean(where=data.a == 1), nb.Functional(lambda d, h: h(d) * d.w)]
    res, expected = (fit(formula, data, targets=targets, **options) for _ in range(2))
    model = res.model
    res.remove_data()
    stored = pickle.dumps(res)
    assert len(stored) < 200_000
    small = pickle.loads(stored)
    assert str(small.summary(0.1)) == str(expected.summary(0.1))
    pd.testing.assert_frame_equal(small.compare(), expected.compare())
    assert_allclose(
        small.get_prediction(data).summary_frame(), expected.get_prediction().summary_frame()
    )
    with pytest.raises(nb.UnavailableError, match="remove_data"):
        _ = small.resid
    assert_same(model.fit(**options), expected)


def test_importing_is_light():
    heavy = {"matplotlib", "dask", "statsmodels.api"}
    program = f"import sys, npiv_bilinear; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
