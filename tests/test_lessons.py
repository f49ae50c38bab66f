"""The lessons run, and what their prose says about numbers is true.

Each lesson runs once. A number from real data is formatted into the sentence that quotes it, which
must then be in the lesson. A claim about samples has two-sided bounds, of about three Monte Carlo
errors, and is tested on the lesson's own experiment or on a larger one.
"""

import re
import runpy
import warnings
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from matplotlib import pyplot
from pytest import approx

import npiv_bilinear as nb
from npiv_bilinear.datasets import simulate

DOCS = Path(__file__).parent.parent / "docs"
LESSONS = sorted(DOCS.glob("lessons/*.py"), key=lambda path: int(path.stem.split("_")[0]))


class Lesson(SimpleNamespace):
    """A lesson's variables, with its `source` and whether each of its `figures` shows anything."""

    def says(self, sentence, *numbers):
        prose = " ".join(line[2:].strip() for line in self.source.splitlines() if line[:2] == "# ")
        assert sentence.format(*numbers) in prose.replace("−", "-")


@cache
def lesson(number):
    path, figures = LESSONS[number - 1], []

    def show():
        figures.append(all(ax.has_data() for ax in pyplot.gcf().axes))
        pyplot.gcf().canvas.draw()
        pyplot.close("all")

    with warnings.catch_warnings(), pyplot.rc_context(), mock.patch.object(pyplot, "show", show):
        warnings.simplefilter("error", nb.NPIVWarning)
        names = runpy.run_path(str(path))
    return Lesson(**names, source=path.read_text("utf-8"), figures=figures)


def fit(formula, data, **options):
    return nb.NPIV.from_formula(formula, data).fit(**options)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis))


@pytest.mark.parametrize("number", range(1, len(LESSONS) + 1), ids=[p.stem for p in LESSONS])
def test_a_lesson_draws_its_figures_and_solves_each_exercise(number):
    own = lesson(number)
    assert own.figures and all(own.figures)
    for cell in own.source.split("# %%"):
        assert bool(re.search(r"^ *(plt\.)?show\(", cell, re.MULTILINE)) == cell.startswith(" alt=")
    exercises, solutions = own.source.split("# ## Exercises")[1].split("# ## Solutions")
    asked = re.findall(r"^# (\d)\. ", exercises, re.MULTILINE)
    assert asked and asked == re.findall(r"^# ### (\d)\. ", solutions, re.MULTILINE)


class TestRatio:
    def test_two_groups(self):
        s = lesson(1)
        s.says("on {:,} young", len(s.card))
        s.says("the OLS slope of {:.3f}", s.ols_slope)
        s.says("have {:.3f} more years of school", s.first_stage)
        s.says("log wage is {:.3f} higher", s.reduced_form)
        s.says("must be worth {:.3f}", fit("lwage ~ [educ ~ nearc4]", s.card).params["educ"])
        s.says("must be worth {:.3f}", s.ratio)
        far, near = s.card.groupby("nearc4")["smsa66"].mean()
        s.says("{:.0%} grew up in a metropolitan area, against {:.0%}", near, far)

    def test_controls(self):
        s = lesson(1)
        estimate, ols = s.res.params["educ"], s.res.ols()
        assert s.rise / s.run == approx(estimate)
        assert (s.card["exper"] == s.card["age"] - s.card["educ"] - 6).all()
        s.says("log wage by {:.3f}, or the wage by {:.0%}", estimate, np.expm1(estimate))
        s.says("same controls gives {:.3f}", ols.params["educ"])
        s.says("is {:.0f} times that of OLS", s.res.bse["educ"] / ols.bse["educ"])
        s.says("only {:.1%} of the", s.res.diagnostics.first_stage.loc["educ", "partial_r2"])
        lower, upper = s.res.conf_int().loc["educ"]
        assert lower < ols.params["educ"] < upper
        assert "weak" in str(s.res.summary())

    def test_solutions(self):
        s = lesson(1)
        assert s.groups.loc[0, "p401k"] == 0
        s.says("{:.0%} of the eligible do", s.gaps["p401k"])
        s.says("The ratio is {:.1f} thousand", s.gaps["nettfa"] / s.gaps["p401k"])
        s.says("earn {:.0f} thousand", s.gaps["inc"])
        s.says("cuts the estimate to {:.1f}", s.with_income.params["p401k"])
        assert s.second.params["fitted_educ"] == approx(s.res.params["educ"])
        assert 0.002 < abs(s.second.bse["fitted_educ"] / s.res.bse["educ"] - 1) < 0.05
        s.says("A direct effect of {:.3f}, or under 2%", s.direct)
        net = s.card.assign(lwage=s.card["lwage"] - s.direct * s.card["nearc4"])
        assert fit(s.res.model.formula, net).params["educ"] == approx(s.res.ols().params["educ"])


class TestWeakInstruments:
    def test_card(self):
        s = lesson(2)
        four, two = s.fits["nearc4"], s.fits["nearc2"]
        s.says("its $F$ is {:.1f}", two.diagnostics.first_stage.loc["educ", "f"])
        assert two.first_stage().pvalues["nearc2"] > 0.05 > two.reduced_form().pvalues["nearc2"]
        assert np.isinf(two.conf_int().loc["educ"]).all()
        assert s.by_hand.pvalues["nearc4"] == approx(four.anderson_rubin_test(0.1).pvalue, abs=2e-3)

        (ends,), wald = four.anderson_rubin().to_numpy(), four.conf_int(method="wald").loc["educ"]
        s.says("runs from {:.2f} to {:.2f}", *ends)
        assert ends[0] == approx(wald[0], abs=0.01) and ends[1] > wald[1] + 0.03
        lowest, below, above, highest = two.anderson_rubin().to_numpy().ravel()
        s.says("below {:.2f}, and every effect above {:.2f}", below, above)
        assert (lowest, highest) == (-np.inf, np.inf)
        for res in (four, two):
            assert res.anderson_rubin_test(res.params["educ"]).pvalue == approx(1)
        huge = two.anderson_rubin_test(1e6).pvalue
        assert huge == approx(two.first_stage().pvalues["nearc2"], abs=0.005)

    def test_coverage(self):
        s = lesson(2)
        weak = s.runs["weak"]
        assert s.runs["strong"]["F"].mean() == approx(100, abs=4)
        assert weak["F"].mean() == approx(2, abs=0.4)
        assert s.coverage["strong"].to_numpy() == approx(0.95, abs=0.033)
        assert weak["Anderson-Rubin"].mean() == approx(0.95, abs=0.033)
        assert weak["Wald"].mean() == approx(0.85, abs=0.05)
        assert weak["default"].mean() == approx(0.95, abs=0.033)
        assert (weak["default"] >= weak["Wald"]).all()
        missed = weak[~weak["Wald"]]
        assert (missed["t"] > 0).all() and missed["F"].median() > 2 * weak["F"].mean()
        assert 1.5 < missed["estimate"].median() < 1.95  # OLS converges to 1.95.

    def test_solutions(self):
        s = lesson(2)
        assert 0.97 <= s.mild["Wald"] <= 1
        assert 0.2 < s.published["Wald"].mean() < 0.5
        assert 0.65 < s.published["Anderson-Rubin"].mean() < 0.9
        assert s.many["estimate"] == approx(1.13, abs=0.02)
        assert s.many["Wald"] == approx(0.5, abs=0.15)
        assert s.many["default"] == approx(0.95, abs=0.065)


class TestCompromise:
    def test_the_lottery(self):
        s = lesson(3)
        assert s.means["x"].to_numpy() == approx([0.2, 0.3, 0.5, 0.6], abs=0.003)
        assert s.ratios.to_numpy() == approx([12, -12, 12], abs=0.9)
        s.says("The weights are {:.1f}, {:.1f} and {:.1f}", *s.weights)
        assert s.weights @ s.ratios == approx(s.estimate)
        sizes = s.sample.data.groupby("z").size()
        assert np.polyfit(s.means["x"], s.means["y"], 1, w=sizes**0.5)[0] == approx(s.estimate)
        s.says("converges to {:.1f}", s.sample.estimand)
        s.says("in the population is {:.0f},", s.sample.structural)
        assert s.res.diagnostics.primary.pvalue < 1e-6

    def test_the_textbook_error_is_a_little_too_small_for_the_lottery(self):
        s, n = lesson(3), 4000
        assert 1 - s.textbook.bse.iloc[0] / s.res.bse.iloc[0] == approx(0.07, abs=0.01)
        found = []
        for seed in range(3000):
            columns, _ = s.sample.design.draw(n, np.random.default_rng(seed), 1)
            x, y, z = (columns[name] for name in "xyz")
            first = (np.bincount(z, x) / np.bincount(z))[z] - x.mean()
            found.append(first @ y / (first @ x))
        spread = np.std(found) * np.sqrt(n / s.res.nobs)
        assert s.res.bse.iloc[0] == approx(spread, rel=0.04)

    def test_invalid_instruments(self):
        s, data = lesson(3), simulate("direct_effects", 400_000).data
        cov = data.cov().loc[["z1", "z2", "z3"]]
        assert (cov["y"] / cov["x"]).to_numpy() == approx([3.5, -1.5, 1], abs=0.07)
        assert cov["x"].to_numpy() == approx(0.2, abs=0.006)
        assert s.coverage.iloc[0] == approx(0.6, abs=0.085)
        assert s.coverage.iloc[1] == approx(0.95, abs=0.038)

    def test_solutions(self):
        s = lesson(3)
        assert s.coin_estimate == approx(2, abs=0.25)
        assert 0 < s.coin_rejections < 0.115
        none, one, three = s.errors["the package's"] / s.errors["textbook"]
        assert none == approx(1, abs=0.01) and 2 < one < 2.5 and three == approx(3, abs=0.3)
        assert (s.errors.diff().dropna() > 0).all(axis=None)
        assert s.together["estimate"] == approx(1.5, abs=0.02)
        assert 0 < s.together["test rejects"] < 0.115
        assert s.together["interval covers 1"] < 0.02


class TestSlopes:
    def test_two_instruments(self):
        s = lesson(4)
        for name, centre, slope in (("low", 1, 1.6), ("high", 4, 0.4)):
            weight = s.lines[name].implied_weights("x")["weight"]
            assert np.average(weight.index, weights=weight) == approx(centre, abs=0.1)
            assert weight.sum() * np.diff(weight.index).mean() == approx(1, abs=0.01)
            assert s.lines[name].params["x"] == approx(slope, abs=0.07)
        s.says("which is {:.1f}. That average", np.mean(2 - 2 * s.data["x"] / 5))

    def test_fuel(self):
        s = lesson(4)
        s.says("We have {:,} British", len(s.engel))
        line, average = s.line.params["ltotexpend"], s.curve.params["slope(ltotexpend)"]
        s.says("Its slope is {:.3f}, while the curve's average slope is {:.3f}", line, average)
        s.says("That is {:.3f}, close to", s.rebuilt)
        assert s.rebuilt == approx(line, abs=0.003)
        assert s.curve.diagnostics.linearity.pvalue < 0.005
        slopes = s.curve.curve("ltotexpend")["derivative"]
        assert (slopes[:4.3] < -0.1).all() and (slopes[4.7:] > 0).all()
        masses, middles = s.step_weights * np.diff(s.amounts), (s.amounts[1:] + s.amounts[:-1]) / 2
        assert 0.03 < masses @ middles - s.engel["ltotexpend"].mean() < 0.2

    def test_solutions(self):
        s = lesson(4)
        line, average = s.food_line.params["ltotexpend"], s.food.params["slope(ltotexpend)"]
        s.says("The line gives {:.3f} and the curve {:.3f}", line, average)
        assert s.food.diagnostics.linearity.pvalue > 0.2
        food, fuel = (res.implied_weights("ltotexpend") for res in (s.food_line, s.line))
        assert np.allclose(food, fuel)
        poorer, richer = (row for _, row in s.halves.to_frame().iterrows())
        s.says("a slope of {:.2f}, which is over five times", poorer["estimate"])
        assert 5 < poorer["estimate"] / s.line.params["ltotexpend"] < 6
        assert richer["estimate"] > 0 and abs(richer["lower"]) < 0.02
        assert poorer["partial"] and richer["partial"]
        assert s.mixed.params["x"] == approx(2.8, abs=0.15)
        assert s.mixed.implied_weights("x", grid=[4.0])["weight"].iloc[0] == approx(-1, abs=0.15)


class TestCurves:
    def test_what_each_method_converges_to(self):
        s = lesson(5)
        h, grid = s.truth(s.grid), s.points
        assert rms(s.right.predict(grid) - h) < 0.05
        assert rms(s.right.ols().predict(grid) - h - 0.48 * s.grid) < 0.05
        blur = np.exp(-((1.5 * 0.6) ** 2) / 2)
        s.says("to {:.2f} of its height", blur)
        assert rms(s.wrong.predict(grid) - blur * h) < 0.04
        assert rms(s.res.predict(grid) - h) < 0.12

    def test_fuel(self):
        s = lesson(5)
        low, middle, high = s.fuel.curve("ltotexpend", grid=[4.0, 4.5, 5.0])["estimate"]
        s.says("from {:.0%} at a log spending of 4 to {:.0%} at 4.5", low, middle)
        assert high > middle
        band = s.fuel.curve("ltotexpend")
        assert band["band_lower"][4.5:].max() < band["band_upper"][4.5:].min()
        assert band["band_lower"][:4.5].max() > band["band_upper"][4.4:4.6].min()

    def test_solutions(self):
        s = lesson(5)
        s.says("the square becomes {:.2f}", 1 + 0.36 / 0.64)
        assert s.squares["forbidden"].to_numpy() == approx([1, 1.5625], abs=0.04)
        assert s.squares["IV"].to_numpy() == approx(1, abs=0.02)
        assert 0.9 <= s.bands.loc["default", "holds"] <= 1
        assert 0.2 < s.bands.loc["wald", "holds"] < 0.75
        assert s.bands.loc["default", "width"] > s.bands.loc["wald", "width"]
        # The chosen spline's bias alone takes up most of the Wald band.
        bias = fit(s.res.model.formula, s.large).predict({"x": s.grid}) - s.truth(s.grid)
        assert 0.5 < abs(bias).max() / (s.bands.loc["wald", "width"] / 2) < 1.5
        small, large = s.errors.median()
        assert 10 < large / small < 50

    def test_a_large_spline_costs_ols_little(self):
        s = lesson(5)
        regression, formula = s.truth(s.grid) + 0.48 * s.grid, s.sieves
        fits = [fit(formula, s.draw(3000, seed)).ols() for seed in range(10)]
        assert 0.02 < rms([res.predict({"x": s.grid}) - regression for res in fits]) < 0.07


class TestRegularization:
    @pytest.mark.parametrize("kind", ["severe", "mild"])
    def test_the_population_line_is_that_of_the_sieve(self, kind):
        s = lesson(6)
        data = s.draw(kind, 200_000, 1)
        first_stages = 2 * s.waves(data["z"]).T @ s.waves(data["x"]) / len(data)
        assert first_stages == approx(np.diag(s.population[kind]), abs=0.01)

    def test_singular_values(self):
        s = lesson(6)
        severe, mild = s.population["severe"], s.population["mild"]
        assert severe[0] == approx(mild[0], abs=0.01)
        s.says("{:.2f} in the mild design, and of {:.3f} in the severe", mild[5], severe[5])
        f = severe**2 / (severe**2 + 0.05)
        s.says("$f_1$ is {:.2f}", f[0])
        s.says("= {:.2f}$, so $f_3 = {:.2f}$", severe[2], f[2])

    def test_bias_and_variance_by_rank(self):
        s = lesson(6)
        errors = {rank: found - s.truth(s.grid) for rank, found in s.curves.items()}
        bias = {rank: rms(error.mean(axis=0)) for rank, error in errors.items()}
        spread = {rank: rms(error.std(axis=0)) for rank, error in errors.items()}
        assert bias[1] == approx(rms([0.6, 0.4]), abs=0.03) and spread[1] < 0.1
        assert bias[6] < 0.15 and 0.3 < spread[6] < 0.9
        assert rms(errors[3]) < min(rms(errors[1]), rms(errors[6])) / 3

    def test_debiasing(self):
        s = lesson(6)
        bias, spread = 1 - s.estimates.mean(), s.estimates.std()
        assert bias["plugin"] == approx(0.06, abs=0.01)
        assert bias["plugin"] / spread["plugin"] == approx(2, abs=0.5)
        assert bias["debiased"] / bias["plugin"] == approx(0.2, abs=0.12)
        assert spread["debiased"] / spread["plugin"] == approx(1, abs=0.15)
        assert [s.plug_in, s.corrected, s.debiased] == approx(s.packaged.tolist(), rel=1e-9)
        assert s.plug_in < s.debiased < s.corrected

    def test_what_more_data_buys(self):
        s = lesson(6)

        def rank(kind, n, seed):
            waves = s.waves  # noqa: F841 (the formula calls it)
            model = nb.NPIV.from_formula(s.wide, s.draw(kind, n, seed))
            return model.fit(regularization=nb.Cutoff()).diagnostics.rank

        for kind, (least, most) in {"severe": (1, 2), "mild": (10, 16)}.items():
            gains = [rank(kind, 50_000, seed) - rank(kind, 500, seed) for seed in range(1, 5)]
            gains.append(s.ranks.loc[50_000, kind] - s.ranks.loc[500, kind])
            assert least <= min(gains) and max(gains) <= most
        assert s.ranks.max(axis=None) < 20

    def test_a_cutoff_and_a_weak_target(self):
        s = lesson(6)
        assert s.terms == approx([0, 0, 0], abs=1e-12)
        packaged = s.wave_model(1, 0).fit(regularization=nb.Cutoff(3)).params.iloc[0]
        assert s.a @ s.h_cut == approx(packaged)
        f = 0.61
        lost = np.array([1 - f, (1 - f) ** 2, (1 - f) ** 2 * (1 + 2 * f)])
        assert lost[2] == approx(1 / 3, abs=0.01) and 0.4 * f == approx(0.24, abs=0.005)
        assert s.third.to_numpy() == approx(0.4 * (1 - lost), abs=0.04)


class TestOutOfReach:
    def test_two_curves_fit(self):
        s = lesson(7)
        assert s.means.to_numpy() == approx(np.outer([-0.5, 0.5], np.ones(3)), abs=0.015)
        s.says("It is {truth:.2f} for the true curve, and {rival:.2f}".format(**s.values))
        assert s.res.diagnostics.partial.iloc[0]
        found = s.fit(s.large)
        assert found.params.iloc[0] == approx(s.values["estimand"], abs=0.025)
        for curve in (s.truth, s.rival):
            assert 0.43 < rms(curve(s.large["x"]) - found.fittedvalues) < 0.5

    def test_coverage(self):
        s = lesson(7)
        assert s.coverage.loc["Wald", "estimand"] == approx(0.95, abs=0.045)
        assert s.coverage.loc["Wald", "truth"] < 0.03
        assert s.coverage.loc["default", "truth"] > 0.95
        assert s.coverage.loc["default", "rival"] > 0.95
        assert (s.coverage.loc["sensitivity"] > 0.95).all()
        s.says("Its slope is {:.2f}", far := 1 + 3 * (s.values["rival"] - 1))
        assert (s.ends["upper"] > far).mean() < 0.03

    def test_the_default_interval_is_centred_between_no_bend_and_half_as_much_again(self):
        s = lesson(7)
        bend = s.values["truth"] - 1
        ends = s.fit(s.large).conf_int().iloc[0]
        assert ends.mean() == approx(1 + 0.75 * bend, abs=0.04) and np.ptp(ends) > -1.5 * bend

    def test_solutions(self):
        s = lesson(7)
        assert s.res.diagnostics.reach.iloc[0] < 0.5 and s.overall.diagnostics.reach.iloc[0] > 0.9
        weights = s.overall.implied_weights("x")
        assert abs(weights["weight"] - weights["density"]).max() < 0.1
        lower, upper = s.quadratic.conf_int().loc["I(x ** 2)"]
        assert -0.3 < lower < -0.25 < upper < -0.2
        s.says("The estimate is {:.3f}, although", s.smallest.params.iloc[0])
        assert s.completed.params.iloc[0] == approx(0.1)
        completion = s.fit(s.large).model.fit(baseline="linear")
        assert completion.params.iloc[0] == approx(1, abs=0.02)


class TestProximal:
    def test_good_proxies(self):
        good = lesson(8).good.mean()
        assert good["no controls"] == approx(2, abs=0.06)
        assert 1 - (good["controlling for w"] - 1) / (good["no controls"] - 1) == approx(
            0.6, abs=0.04
        )
        assert good["proximal"] == approx(1, abs=0.05)
        assert 0.875 <= good["Wald covers 1"] <= good["default covers 1"] <= 1

    def test_weak_proxies(self):
        s = lesson(8)
        weak = s.weak.mean()
        assert weak["no controls"] == s.good["no controls"].mean()  # Only the proxies differ.
        assert weak["proximal"] == approx(1.3, abs=0.06)
        assert weak["marked partial"] > 0.9
        fits = [nb.proximal(data, form="sieve", **s.roles) for data in s.noisy[:20]]
        assert 2 <= np.mean([res.diagnostics.rank for res in fits]) < 3  # Of ten.
        assert weak["Wald covers 1"] == approx(0.5, abs=0.17)
        assert weak["default covers 1"] > weak["Wald covers 1"] + 0.2

    def test_solutions(self):
        s = lesson(8)
        assert s.swapped["estimate"] == approx(0.6, abs=0.06)
        assert s.swapped["test rejects"] < 0.16
        mean_w = np.sqrt(1.49 * 2 / np.pi)
        s.says("w > 0] = {:.3f}$", mean_w)
        assert s.large["w"][s.large["w"] > 0].mean() == approx(mean_w, abs=0.01)
        s.says("is therefore {:.2f}", 1 + mean_w / 1.49 / 2)
        s.says("converges to {:.2f}", 1 + mean_w / 2)
        lower, upper = s.contrast.conf_int().iloc[0]
        assert 1.33 < lower < 1 + mean_w / 2 < upper
        assert s.linear.mean() == approx(1, abs=0.065)
        by_arm = (s.large["w"] ** 2).groupby(s.large["a"]).mean()
        assert by_arm[0] == approx(by_arm[1], abs=0.04)


def test_the_critical_value_and_the_slider_of_lesson_2():
    s = lesson(2)
    found = s.fits["nearc4"].diagnostics
    s.says("1.645)^2 = {:.1f}$", (10**0.5 + 1.645) ** 2)
    s.says("above {:.1f} to reject", found.critical_f)
    s.says("`nearc4`, with {:.1f}", found.least_f)
    assert s.covered == approx(0.95, abs=0.01)


def test_reach_depends_on_the_sieve():
    s = lesson(7)
    s.says("from {:.2f} to {:.2f} as the spline grows", s.reach[3], s.reach[16])


class TestControls:
    def test_the_three_estimates(self):
        s = lesson(9)
        s.says("are {:,} American", len(s.k401))
        s.says("add {:.1f} thousand", s.linear.params["p401k"])
        s.says("rises to {:.1f}", flexible := s.flexible.params["p401k"])
        s.says("is {:.1f}, which is lower than the {:.1f}", s.varying.params.iloc[0], flexible)
        assert flexible > s.linear.conf_int().loc["p401k"].iloc[1]
        assert s.flexible.bse["p401k"] <= s.linear.bse["p401k"]
        assert s.linear.diagnostics.functional_form["flagged"].all()
        assert list(s.by_hand.values()) == approx([flexible] * 2, abs=1)

    def test_the_bias_needs_both_bends(self):
        assert lesson(9).found.to_numpy(float).ravel() == approx([1, 1, 1, 5 / 3], abs=0.03)


class TestClustersAndJudges:
    def test_shared_shocks(self):
        covers, width = lesson(10).shared.to_numpy().T
        assert covers[:2] == approx([0.25, 0.8], abs=0.09) and 0.92 < covers[2] < 0.998
        assert width[2] / width[1] == approx(3, abs=0.7)

    def test_prisons(self):
        s = lesson(10)
        table, ordered = s.table, s.prison.query("final1 + final2 > 0")
        s.says("falls from {:.0f} to {:.0f}", table["F"].iloc[0], table["F"].iloc[-1])
        s.says("OLS gives {:.1f}", s.panels["years"].ols().params["prisoners"])
        s.says(
            "are {} clusters, because only {}", s.prison.state.nunique(), ordered.state.nunique()
        )
        assert table["df"].round().eq(5).all() and table["estimate"].round().eq(-1).all()
        assert (table["upper"] > 0).tolist() == [False, False, True]
        assert s.dummies.params["prisoners"] == approx(table.loc["and states", "estimate"])

    def test_judges(self):
        s = lesson(10)
        bias = s.judged.mean() - 1
        assert bias["2SLS"] / bias["OLS"] == approx(0.4, abs=0.04) and abs(bias["UJIVE"]) < 0.08
        assert s.judged["UJIVE"].std() > s.judged["2SLS"].std()
        assert s.larger["more judges"] - 1 == approx(bias["2SLS"], abs=0.12)
        assert abs(s.larger["more cases"] - 1) < bias["2SLS"] / 2

    def test_effects_for_the_states_take_the_instrument_with_them(self):
        model = lesson(10).states(0)
        data = model._problem.sample("").table.frame()
        with pytest.raises(nb.NPIVError):
            nb.NPIV.from_formula(model.formula, data, absorb="state").fit()
