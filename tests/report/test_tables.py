"""Fits side by side, and the formats of every table."""

import csv
import io
import pickle
import re
import shutil
import subprocess

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import draw
from literal import LINEAR, SIEVE, fit
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import npiv_bilinear as nb

PANELS = ["iv", "ols", "first_stage", "reduced_form"]
AWKWARD = ["<b>", "a_b^{2}", "=1+1", "\\input{x}&%", "a\r=2+2", "*b", "[c]", "β--$#~"]


def by_label(table):
    return {row[0]: row[1:] for row in table.tables[0].data if row[0]}


def notes(table):
    return " ".join(table.notes)


@pytest.fixture(scope="module")
def fits():
    data, clustered = draw(), {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    return [
        fit("y ~ w + [x ~ z]", data),
        fit("y ~ w + a + C(s) + [x ~ z + q]", data, weights="weight"),
        fit("y ~ w + a + [x ~ z]", data, absorb=["s", "year"], **clustered),
    ]


@pytest.fixture(scope="module")
def awkward():
    data = draw()
    controls = data[["w", "q", "a", "s", "t", "firm", "year", "weight"]].set_axis(AWKWARD, axis=1)
    return nb.NPIV(data.y.rename("@y"), data.x, data.z, controls).fit()


def test_what_differs_gets_a_row(fits):
    table = nb.summary_table(fits, targets="x", labels={"x": "Dose", "year": "Year"})
    rows = by_label(table)
    assert rows["Dose"] == [f"{res.params['x']:.3f}" for res in fits]
    assert rows["s effects"] == rows["a"] == ["No", "Yes", "Yes"]
    assert rows["Year effects"] == ["No", "No", "Yes"]
    assert rows["Instrument: q"] == ["No", "Yes", "No"]
    assert rows["Weights"] == ["No", "weight", "No"]
    assert rows["Clustered by"] == ["", "", "firm"] and rows["Clusters"] == ["", "", "60"]
    assert rows["Hansen's J, p-value"] == ["", f"{fits[1].diagnostics.primary.pvalue:.3f}", ""]
    assert "2SLS estimates" in notes(table) and "1 further control" in notes(table)
    assert "always include z" in notes(table) and "Instrument: z" not in rows
    assert not {"Estimator", "w", "Rank kept"} & set(rows)


def test_what_is_shared_is_said_once(fits):
    table = nb.summary_table([fits[2]] * 2)
    assert list(by_label(table)) == ["x", "w", "a", "First-stage F", "Observations"]
    for fact in ("instrument is z", "fixed effects for s and year", "by firm (60 clusters)"):
        assert str(table).replace("\n ", "").count(fact) == 1


def test_groups_of_controls_replace_their_rows(fits):
    rows = by_label(nb.summary_table(fits, controls={"Basics": ["w", "a"], "Site": "s"}))
    assert rows["Basics"] == ["Some", "Yes", "Yes"] and rows["Site"] == ["No", "Yes", "Yes"]
    assert not {"w", "a", "s effects", "C(s)[T.1]"} & set(rows)


def test_panels_equal_the_regressions_of_statsmodels(data):
    res = fit("y ~ w + [x ~ z]", data, cov_type="HC1")
    rows = nb.summary_table(res, panels=PANELS, digits=5).tables[0].data
    titles = [row[0] for row in rows]
    for title, formula, name in (
        ("Panel B. OLS", "y ~ w + x", "x"),
        ("Panel C. First stage: x", "x ~ w + z", "z"),
        ("Panel D. Reduced form", "y ~ w + z", "z"),
    ):
        right, at = smf.ols(formula, data).fit(cov_type="HC1"), titles.index(title)
        assert rows[at + 1] == [name, f"{right.params[name]:.5f}"]
        assert rows[at + 2] == ["", f"({right.bse[name]:.5f})"]


def test_statsmodels_results_are_columns(data, fits):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}
    theirs = smf.wls("y ~ w + x + C(s)", data, weights=data.weight).fit(**options)
    arrays = sm.OLS(data.y.to_numpy(), sm.add_constant(data.x.to_numpy())).fit()
    rows = by_label(nb.summary_table([theirs, fits[0], arrays], statistics=["r2", "mean"]))
    assert next(iter(rows)) == "x" and rows["x"][0] == f"{theirs.params['x']:.3f}"
    assert rows["x1"] == ["", "", f"{arrays.params[1]:.3f}"]
    assert rows["Estimator"] == ["WLS", "2SLS", "OLS"] and rows["Clusters"] == ["60", "", ""]
    assert rows["s effects"] == rows["Weights"] == ["Yes", "No", "No"]
    assert rows["R²"] == [f"{theirs.rsquared:.3f}", "", f"{arrays.rsquared:.3f}"]
    assert rows["Mean of outcome"][1:] == [f"{data.y.mean():.3f}"] * 2


def test_the_statistics_are_the_diagnostics(fits):
    found = fits[1].diagnostics
    rows = {
        "kleibergen_paap": f"{found.kleibergen_paap.statistic:.1f}",
        "endogeneity": f"{found.endogeneity.pvalue:.3f}",
        "underidentification": f"{found.underidentification.pvalue:.3f}",
        "partial_r2": f"{found.first_stage.partial_r2.iloc[0]:.3f}",
    }
    table = nb.summary_table(fits[1], statistics=list(rows), labels={name: name for name in rows})
    assert {name: by_label(table)[name][0] for name in rows} == rows


def test_stars_follow_the_default_interval_and_weakness_is_flagged(data):
    weak = fit("y ~ [x ~ noisy]", data.assign(noisy=data.s + 0.1 * data.z, y=data.y + 50 * data.x))
    assert abs(weak.tvalues["x"]) > 3 and weak.pvalues["x"] > 0.1
    pair = [weak, fit(LINEAR, data)]
    table = nb.summary_table(pair, targets="x", stars=True)
    estimates, _, intervals = table.tables[0].data[2:5]
    assert [cell.count("*") for cell in estimates[1:]] == [0, 3]
    assert intervals[1:] == ["(-inf, inf)", ""]
    assert [cell.endswith("†") for cell in by_label(table)["First-stage F"]] == [True, False]
    assert "weak in column 1" in notes(nb.summary_table(pair, statistics="nobs"))


@pytest.mark.parametrize(("scale", "decimals"), [(1, 3), (1e-3, 6), (1e3, 2), (1e6, 0)])
def test_the_digits_suit_the_errors(data, scale, decimals):
    res = fit(LINEAR, data.assign(y=scale * data.y))
    assert by_label(nb.summary_table(res))["x"] == [f"{res.params['x']:.{decimals}f}"]


def test_the_users_own_rows_and_text(fits):
    options = {
        "rows": {"Mine": [True, 1200, -0.25], "More": [None, "all", "-1.5"]},
        "labels": {"x": r"$\beta$", "firm": r"\emph{firm}"},
        "notes": "From 50% of them.",
    }
    table = nb.summary_table(fits, **options)
    assert by_label(table)["Mine"] == ["Yes", "1,200", "-0.250"]
    assert by_label(table)["More"] == ["", "all", "-1.5"] and table.notes[0] == options["notes"]
    assert r"$\beta$" not in table.as_latex() and r"50\% of" in table.as_latex()
    raw = pickle.loads(pickle.dumps(nb.summary_table(fits, escape=False, **options)))
    latex = raw.as_latex(r"On $\beta$", "tab:my_iv")
    for part in (r"$\beta$ &", r"\emph{firm}", r"\caption{On $\beta$}\label{tab:my_iv}"):
        assert part in latex


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": "xx"}, "No fit has the target"),
        ({"controls": {"Mine": "ww"}}, "No fit has the control"),
        ({"names": "one"}, "3 fits and 1 names"),
        ({"panels": "first"}, "first_stage"),
        ({"statistics": "aic"}, "hansen_j"),
        ({"rows": {"Mine": "abc"}}, "list of 3 cells"),
        ({"digits": -1}, "digits"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(nb.OptionError, match=message):
        nb.summary_table(fits, **options)


def test_names_stay_text(awkward):
    for table in (awkward.summary(), nb.summary_table({"<i>": awkward})):
        html, latex = table.as_html(), table.as_latex()
        assert "&lt;b&gt;" in html and "<i>" not in html and "<th><b>" not in html
        assert html.isascii() and not re.search(r"\\\\\s*[*\[]", latex)
        assert r"a\_b\textasciicircum{}\{2\}" in latex
        assert r"\textbackslash{}input\{x\}\&\%" in latex
        rows = csv.reader(io.StringIO(table.as_csv(), newline=""))
        cells = [cell for row in rows for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith(("=", "@", "+")) for cell in cells)
        assert "\r" not in table.as_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_six_columns_compile_and_fit_the_page(fits, awkward, tmp_path):
    six = nb.summary_table(fits * 2, panels=PANELS, stars=True)
    parts = [six.as_latex("Six & more", "tab:six"), awkward.summary().as_latex()]
    weak = fit("y ~ w + [x ~ s]", draw())
    parts.append(nb.summary_table([*fits, *[weak] * 3], statistics="anderson_rubin").as_latex())
    parts += [nb.summary_table(awkward).as_latex(), fit(SIEVE, draw()).summary().as_latex()]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *parts, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and r"Overfull \hbox" not in done.stdout, done.stdout


def test_other_table_makers(data):
    fits = [fit(LINEAR, data), fit(SIEVE, data)]
    assert f"({fits[1].bse['slope(x)']:.4f})" in str(summary_col(fits))
    assert f"({fits[1].bse['slope(x)']:.3f})" in Stargazer(fits).render_html()
