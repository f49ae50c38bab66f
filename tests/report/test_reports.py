"""Summaries, tables, plots and pickles."""

import copy
import csv
import io
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import draw
from literal import LINEAR, SIEVE, assert_same, fit
from matplotlib import pyplot
from numpy.testing import assert_allclose
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import npiv_bilinear as nb


def words(summary):
    return " ".join(str(summary).split())


def numbers(line):
    return [float(word) for word in line.split() if re.fullmatch(r"-?\d+\.\d+", word)]


def test_a_partial_row_has_its_completion_beneath():
    res = nb.datasets.simulate("schooling").fit()
    lines = str(res.summary()).splitlines()
    row = next(i for i, line in enumerate(lines) if line.startswith("slope(x) [partial]"))
    assert_allclose(numbers(lines[row]), res.to_frame().iloc[0, :-1].astype(float), atol=5e-3)
    assert lines[row + 1].startswith("  linear completion")
    assert_allclose(numbers(lines[row + 1])[0], res.model.fit(baseline="linear").params, atol=1e-4)
    text = words(res.summary())
    assert "Not the structural value" in text
    assert f"total weight {res.implied_weights('x').attrs['total']:.2f}" in text
    assert f"breakdown value {res.sensitivity(0)['breakdown'].iloc[0]:.4f}" in text
    assert len(lines) <= 45 and max(map(len, lines)) <= 88


def test_notes_follow_the_evidence(data):
    assert "Evidence against" in words(nb.datasets.simulate("direct_effects").fit().summary())
    exact = words(fit("y ~ w + [x ~ z]", data).summary())
    assert "Not testable" in exact and "Anderson" not in exact and "partial" not in exact
    assert "assumes valid instruments" in words(fit("y ~ [x ~ s]", data).summary())
    assert "textbook: assumes" in words(fit(LINEAR, data, cov_type="HC1").summary())
    many = nb.datasets.simulate("many_knots").fit()
    corrected = many.compare().loc[("slope(x)", "bias_corrected"), "estimate"]
    assert "[biased]" in words(many.summary()) and f"bias-corrected {corrected:.4f}" in words(
        many.summary()
    )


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


def test_names_stay_text(data):
    names = ["<b>", "a_b^{2}", "=1+1", "\\input{x}&%"]
    arrays = nb.NPIV(
        data.y.rename("@y"), data.x, data.z, data[["w", "q", "a", "s"]].set_axis(names, axis=1)
    ).fit()
    for table in (arrays.summary(), nb.summary_table({"<i>": arrays})):
        html, latex = table.as_html(), table.as_latex()
        assert "&lt;b&gt;" in html and "<i>" not in html and "<th><b>" not in html
        assert (
            r"a\_b\textasciicircum{}\{2\}" in latex and r"\textbackslash{}input\{x\}\&\%" in latex
        )
        assert latex.count(r"\begin{tabular}") == len(table.tables)
        cells = [cell for row in csv.reader(io.StringIO(table.as_csv())) for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert "&lt;b&gt;" in arrays.summary().tables[1].as_html()


def test_side_by_side(data):
    fits = [fit(LINEAR, data), fit(SIEVE, data)]
    rows = list(csv.reader(io.StringIO(nb.summary_table(fits, names=["linear", "sieve"]).as_csv())))
    table = {row[0]: row[1:] for row in rows}
    assert table["x"] == [f"{fits[0].params['x']:.4f}", ""]
    assert table["First-stage F"] == [
        f"{res.diagnostics.first_stage['f'].iloc[0]:.2f}" for res in fits
    ]
    assert table["Primary test (p)"] == [f"{res.diagnostics.primary.pvalue:.3f}" for res in fits]
    assert f"({fits[1].bse['slope(x)']:.4f})" in str(summary_col(fits))
    assert f"({fits[1].bse['slope(x)']:.3f})" in Stargazer(fits).render_html()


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


def test_plots_draw_the_fits_numbers():
    res = nb.datasets.simulate("smooth").model().select_sieve()
    cut = nb.datasets.simulate("neither").fit()
    sample = nb.datasets.simulate("neither").data
    for method, expected in (
        (res.plot_curve, res.curve("x")["estimate"]),
        (cut.plot_singular_values, cut.diagnostics.singular_values[:1]),
        (
            cut.plot_path,
            [cut.model.fit(regularization=nb.Cutoff(k)).params.iloc[0] for k in range(1, 7)],
        ),
        (cut.plot_implied_weights, cut.implied_weights("x")["weight"]),
        (cut.plot_primary_residual, cut.nuisances.primary_residual(sample)),
        (cut.plot_secondary_residual, cut.nuisances.secondary_residual(sample).iloc[:, 0]),
        (cut.plot_sensitivity, [cut.params.iloc[0]] * 2),
    ):
        ax = pyplot.subplots()[1]
        assert method(ax=ax) is ax
        assert_allclose(np.asarray(ax.lines[0].get_ydata(), dtype=float), expected)
    points = [line.get_xdata()[0] for line in cut.plot_compare().lines[1::2]]
    assert_allclose(points, cut.compare()["estimate"])
    pyplot.close("all")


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
