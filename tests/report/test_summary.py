"""The summary of one fit."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from literal import LINEAR, SIEVE, fit
from numpy.testing import assert_allclose
from statsmodels.iolib.table import SimpleTable

import npiv_bilinear as nb
from npiv_bilinear.data.memory import MemorySource
from npiv_bilinear.labelled import overview


def words(summary):
    return " ".join(str(summary).split())


def printed(summary, table):
    """The numbers in each row of one table, by the row's label."""
    return {
        label.strip(): [float(x) for x in re.findall(r"-?(?:\d+\.\d+|inf)", " ".join(cells))]
        for label, *cells in summary.tables[table].data
    }


def test_a_linear_summary_has_the_regressions_of_statsmodels(data):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}
    res = fit("y ~ w + C(s) + [x ~ z]", data, weights="weight", assume_solvable="both", **options)
    summary = res.summary()
    beside, text = printed(summary, 2), words(summary)
    for label, formula, name in (
        ("OLS", "y ~ x", "x"),
        ("First stage, z", "x ~ z", "z"),
        ("Reduced form, z", "y ~ z", "z"),
    ):
        right = smf.wls(f"{formula} + w + C(s)", data, weights=data.weight).fit(**options)
        assert_allclose(beside[label][:2], [right.params[name], right.bse[name]], atol=5e-5)
    assert_allclose(beside["Anderson-Rubin 95%"], res.anderson_rubin().iloc[0], atol=5e-5)
    assert list(printed(summary, 1))[1:] == ["x", "w", "Intercept"]
    assert f"2SLS: y (mean {np.average(data.y, weights=data.weight):.4g})" in text
    for fact in (
        "Instruments: z",
        "Weights: weight",
        "by firm (60), textbook",
        "3 dummies of C(s)",
    ):
        assert fact in text
    assert not any(word in text for word in ("reach", "rank", "Hansen", "Textbook 2SLS"))


def test_more_instruments_add_hansens_j_and_the_textbook_error():
    sample = nb.datasets.simulate("direct_effects")
    res, textbook = sample.fit(), sample.model().fit(cov_type="HC0")
    beside = printed(res.summary(), 2)
    assert_allclose(beside["Textbook 2SLS"][1], textbook.bse.iloc[0], atol=5e-5)
    assert_allclose(beside["Hansen's J"][0], res.diagnostics.primary.statistic, atol=5e-3)
    assert "Hansen's J rejects" in words(res.summary())
    assert "its error is still valid" in words(res.summary())
    assert "errors above assume" in words(textbook.summary())
    assert "Textbook 2SLS" not in words(textbook.summary())


def test_the_mean_and_r_squared_count_the_absorbed_effects(data):
    data.loc[:2, "firm"] = [100, 101, 102]
    res = fit("y ~ w + [x ~ z]", data, absorb="firm", weights="weight")
    kept = data[data.groupby("firm").y.transform("size") > 1]
    right = smf.wls("y ~ w + x + C(firm)", kept, weights=kept.weight).fit()
    text = words(res.ols().summary())
    assert f"OLS: y (mean {np.average(kept.y, weights=kept.weight):.4g})" in text
    assert f"R^2: {right.rsquared:.3f}" in text
    assert f"dropped {len(data) - len(kept)} singletons" in text


def test_a_partial_row_has_its_default_interval_and_its_completion_beneath():
    res = nb.datasets.simulate("schooling").fit()
    rows, text = printed(res.summary(), 1), words(res.summary())
    assert list(rows)[1:3] == ["slope(x) [partial]", "linear completion (Wald)"]
    assert_allclose(
        rows["slope(x) [partial]"], res.to_frame().iloc[0, :-1].astype(float), atol=5e-3
    )
    assert_allclose(
        rows["linear completion (Wald)"][0], res.model.fit(baseline="linear").params, atol=1e-4
    )
    assert f"would be {res.implied_weights('x').attrs['total']:.2f}" in text
    lines = str(res.summary()).splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 88


def test_a_wide_interval_has_its_cause_and_walds_beside_it():
    res = nb.datasets.simulate("many_instruments").fit()
    low, high = res.conf_int(0.1, method="wald").iloc[0]
    text = words(res.summary(0.1))
    assert f"many instruments; Wald's, which does not, is [{low:.4f}, {high:.4f}]" in text
    corrected = res.compare().loc[("slope(x)", "bias_corrected"), "estimate"]
    assert "[biased]" in text and f"bias-corrected (Wald) {corrected:.4f}" in text


def test_the_sentences_are_true_of_a_sieve_with_a_binary_instrument(data):
    targets = [nb.AverageDerivative("x"), nb.Contrast({"x": 1}, {"x": 0})]
    binary = data.assign(z=1.0 * (data.z > 0))
    text = words(fit("y ~ [spline(x, df=5) ~ z]", binary, targets=targets).summary())
    assert "rank kept 1 of 5" in text and "move only 1 of the 5 directions" in text
    assert "rests on the assumption" in text
    assert "Nothing is regularized" not in text and "many instruments" not in text
    assert "rests on the assumption" not in words(fit(SIEVE, data).summary())


def test_a_plug_in_with_no_error_prints_none(data):
    rows = printed(fit(SIEVE, data, targets=[nb.Coefficient("w")]).summary(), 2)
    assert len(rows["plug-in"]) == 1


def test_a_default_effect_names_its_levels(data):
    data["arm"] = np.where(data.a, "treated", "control")
    res = fit("y ~ arm + [spline(x, df=3):arm ~ spline(z, df=4):arm]", data)
    assert "effect(arm) is treated against control." in words(res.summary())
    assert "effect(arm) is treated against control." in nb.summary_table(res).notes


def test_only_an_iv_fit_is_said_to_copy_its_regressor(data):
    res = fit("y ~ w + [x ~ twin]", data.assign(twin=2 * data.x))
    assert "predict x exactly" in words(res.summary())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "exactly" not in words(res.ols().summary())


def test_an_empty_anderson_rubin_set_is_explained(data):
    res = fit("y ~ w + [x ~ z + q]", data)
    assert res.anderson_rubin().empty
    assert "95% empty no one value fits all the instruments" in words(res.summary())


def test_rounding_in_a_first_stage_prints_as_zero(data):
    """Where a is 0, so is x·a, whatever z is. Small units alone make nothing zero."""
    res = fit("y ~ a + [x + x:a ~ z + z:a]", data.assign(z=1e12 * data.z))
    rows = {label: cell for label, cell, _ in res.summary().tables[2].data}
    assert rows["First stage, x:a on z"] == "0" and "e-13" in rows["First stage, x on z"]
    table = nb.summary_table(res, panels="first_stage", stars=True).tables[0].data
    assert table[table.index(["Panel B. First stage: x:a"]) + 1] == ["z", "0.000"]


def test_what_has_no_bound_prints_as_such(data):
    irrelevant = fit("y ~ [x ~ s]", data)
    assert printed(irrelevant.summary(), 1)["x"][-2:] == [-np.inf, np.inf]
    assert "instruments are weak" in words(irrelevant.summary())
    lone = fit("y ~ lone + [x ~ z]", data.assign(lone=1.0 * (data.index == 0)))
    assert printed(lone.summary(), 1)["lone"][1] == np.inf
    assert "no finite error for lone" in words(lone.summary())
    for res in (irrelevant, lone):
        for shown in (res.summary(), nb.summary_table(res)):
            assert r"-\infty" in shown.as_latex() and "-inf" in shown.as_csv()
            assert re.search("-inf|&#8722;&#8734;", shown.as_html())
            assert "nan" not in shown.as_csv()


@pytest.mark.parametrize("formula", [LINEAR, "y ~ [x ~ s]", SIEVE])
def test_a_summary_reads_the_rows_once(data, formula, monkeypatch):
    """Apart from the check of the controls, which is kept once it is made."""
    res, passes, blocks = fit(formula, data), [], MemorySource.blocks
    assert not res.diagnostics.functional_form.flagged.any()
    monkeypatch.setattr(MemorySource, "blocks", lambda *given: passes.append(1) or blocks(*given))
    res.summary(), res.summary(0.1)
    assert len(passes) == 1


def test_the_idioms_of_statsmodels(data):
    res = fit(LINEAR, data)
    summary = res.summary()
    table = pd.read_csv(io.StringIO(summary.tables[1].as_csv()), index_col=0)
    assert_allclose(table.loc[res.params.index, "coef"], res.params, atol=5e-5)
    assert f"<td>{-res.params['x']:.4f}</td>" in (
        fit(LINEAR, data.assign(y=-data.y)).summary().tables[1].as_html()
    )
    summary.add_extra_txt(["My note."])
    summary.tables.append(SimpleTable([["mine", 7]]))
    for text in (summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_csv()):
        assert "My note." in text and "mine" in text


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}])
@pytest.mark.parametrize("formula", [LINEAR, SIEVE])
def test_a_large_fit_has_its_summary_from_one_pass(data, formula, options, monkeypatch):
    expected = str(fit(formula, data, **options).summary())
    monkeypatch.setattr(overview, "_MANY_ROWS", len(data))
    res = fit(formula, data, **options)
    assert not res.diagnostics.functional_form.flagged.any()
    monkeypatch.setattr(MemorySource, "blocks", None)
    assert str(res.summary()) == expected


def test_a_series_is_not_named_for_the_column_that_it_was_made_from(data):
    def shown(weights, groups):
        model = nb.NPIV.from_formula("y ~ [x ~ z]", data, weights=weights)
        return str(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).summary())

    assert shown(data.weight, data.firm) == shown("weight", "firm")
    derived = shown(1 / data.weight, data.firm // 2)
    assert "weight" not in derived and "firm" not in derived and "30 clusters" in derived
