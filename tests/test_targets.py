"""Functionals, subgroups and default targets."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from literal import LINEAR, SIEVE, assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

RICH = "y ~ w + g + a + [spline(x, df=3) + x:w + a:np.exp(x / 3) ~ spline(z, df=4) + z:w + a:z + q]"


def slope(d, h):
    return (h(d.assign(x=d.x + 1e-4)) - h(d.assign(x=d.x - 1e-4))) / 2e-4


@pytest.mark.parametrize(
    ("built_in", "by_hand"),
    [
        (nb.Coefficient("g[T.b]"), lambda d, h: h(d.assign(g="b")) - h(d.assign(g="a"))),
        (nb.AverageDerivative("x"), slope),
        (nb.AverageDerivative("x", weight="weight"), lambda d, h: d.weight * slope(d, h)),
        (nb.Shift("x", 0.7), lambda d, h: h(d.assign(x=d.x + 0.7)) - h(d)),
        (nb.Shift("x", by=0.7), lambda d, h: h(d.assign(x=d.x + 0.7)) - h(d)),
        (
            nb.Contrast({"a": True, "g": "c"}, {"a": 0}),
            lambda d, h: h(d.assign(a=1, g="c")) - h(d.assign(a=0)),
        ),
        (nb.Mean(), lambda d, h: h(d)),
        (nb.Mean("weight", at={"x": 1}), lambda d, h: d.weight * h(d.assign(x=1))),
    ],
)
def test_a_hand_written_functional_equals_each_built_in(data, built_in, by_hand):
    res = fit(
        RICH,
        data,
        targets={"one": built_in, "other": nb.Functional(by_hand)},
        regularization=nb.Cutoff(3),
    )
    assert_allclose(res.influence["one"], res.influence["other"], atol=1e-6)
    assert res.params["one"] == approx(res.params["other"], rel=1e-7)


@pytest.mark.parametrize(
    ("m", "message"),
    [
        (lambda d, h: h(d) ** 2, "not linear"),
        (lambda d, h: np.abs(h(d)), "not linear"),
        (lambda d, h: h(d) + 1, "not linear"),
        (lambda d, h: np.log(h(d)), "not linear"),
        (lambda d, h: np.tanh(h(d)), "not linear"),
        (lambda d, h: h(d.assign(x=h(d))), "not linear"),
        (lambda d, h: d.y, "not linear"),
        (lambda d, h: h(d).mean(), "one value for each"),
        (lambda d, h: d.w * h(d).mean(), "mixes values"),
        (lambda d, h: h(d) * d.w.shift(), "missing"),
        (lambda d, h: d.nothing * h(d), "failed"),
    ],
)
def test_other_functionals_are_refused(data, m, message):
    with pytest.raises(nb.NPIVError, match=message):
        fit(SIEVE, data, targets=[nb.Functional(m)])


def test_a_subgroup_is_a_ratio_of_means(data):
    inside = 1.0 * (data.g == "b")
    targets = {
        "by": nb.Shift("x", 1, by="g"),
        "where": nb.Shift("x", 1, where=data.g == "b"),
        "sum": nb.Functional(lambda d, h: inside * (h(d.assign(x=d.x + 1)) - h(d))),
    }
    res = fit(SIEVE, data, targets=targets)
    assert res.params.index.tolist() == ["by[g=a]", "by[g=b]", "by[g=c]", "where", "sum"]
    share, ratio = inside.mean(), res.params["sum"] / inside.mean()
    assert res.params[["by[g=b]", "where"]].tolist() == approx([ratio, ratio])
    assert_allclose(
        res.influence["where"], (res.influence["sum"] - ratio * (inside - share)) / share
    )


def test_effect_of_a_401k_by_income_group_equals_separate_fits():
    k401 = nb.datasets.load("k401").assign(rich=lambda d: d.inc > 40)
    effect = nb.Contrast({"p401k": 1}, {"p401k": 0}, by="rich")
    res = fit("nettfa ~ rich * age + [p401k:rich ~ e401k:rich]", k401, targets=[effect])
    for rich in (False, True):
        alone, name = (
            fit("nettfa ~ age + [p401k ~ e401k]", k401[k401.rich == rich]),
            f"effect(p401k)[rich={rich}]",
        )
        assert (res.params[name], res.bse[name]) == approx(
            (alone.params["p401k"], alone.bse["p401k"])
        )


def test_equal_subgroups_are_refused_with_a_formula_that_works(data):
    with pytest.raises(nb.IdentificationError, match="same value") as refusal:
        fit(LINEAR, data, targets=[nb.AverageDerivative("x", by="g")])
    formula = "y ~ w + " + str(refusal.value).split("... + ")[1].split(", with")[0]
    assert fit(formula, data, targets=[nb.AverageDerivative("x", by="g")]).params.nunique() == 3
    for target in (nb.Coefficient("x", by="g"), nb.Shift("w", 1, where="a")):
        with pytest.raises(nb.IdentificationError, match="same value"):
            fit(LINEAR, data, targets=[target])


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        (SIEVE, ["w", "slope(x)"]),
        ("y ~ spline(w) + [x ~ z]", ["slope(w)", "x"]),
        ("y ~ w + [x ~ spline(z)]", ["Intercept", "w", "x"]),
        (
            "y ~ a + w + [spline(x) + a:spline(x) ~ a:spline(z) + spline(z)]",
            ["effect(a)", "w", "slope(x)"],
        ),
        ("y ~ g + [g:poly(x, 2) ~ g:poly(z, 3)]", ["slope(x)"]),
        ("y ~ [rbf(x, t, df=6) ~ rbf(z, q, df=9)]", ["slope(x)", "effect(t)"]),
        (
            "y ~ [te(cr(x, df=3), cr(w, df=3)) ~ te(cr(z, df=4), cr(w, df=3))]",
            ["slope(x)", "slope(w)"],
        ),
    ],
)
def test_default_targets(data, formula, names):
    assert fit(formula, data).params.index.tolist() == names


@pytest.mark.parametrize(
    ("terms", "inner"),
    [
        ("spline({0})", "w.rank()"),
        ("poly({0}, 2)", "date.dt.month"),
        ("spline({0})", "gappy.fillna(0)"),
        ("spline(w) + {0}", "w.shift(1)"),
        ("spline(w) + {0}", "w.groupby(firm).transform('mean')"),
    ],
)
def test_default_targets_take_an_expression_without_a_slope_as_a_column(data, terms, inner):
    data["date"] = np.datetime64("2020-01-01") + 6 * data.firm.to_numpy()
    data["gappy"] = data.w.mask(data.s == 0)
    res = fit(f"y ~ {terms.format(inner)} + [x ~ z]", data)
    expected = fit(f"y ~ {terms.format('c')} + [x ~ z]", data.assign(c=eval(inner, {**data})))
    assert res.params.index.str.replace(inner, "c").tolist() == expected.params.index.tolist()
    assert_same(res, expected)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("spline(w) + I(w > 0)", ["I(w > 0)[T.True]", "x"]),
        ("spline(s) + np.sqrt(s)", ["x"]),
        ("bs(w, df=3, degree=0)", ["x"]),
    ],
)
def test_default_targets_leave_out_a_slope_that_does_not_exist(data, terms, names):
    assert fit(f"y ~ {terms} + [x ~ z]", data).params.index.tolist() == names


def test_the_sign_of_an_effect_is_free_of_the_order_of_rows(data):
    formula = "y ~ a * spline(w) + [x ~ z]"
    expected = fit(formula, data)
    labelled = data.assign(a=np.where(data.a, "treated", "control"))
    for rows in (labelled.sort_values("a"), labelled.sort_values("a")[::-1]):
        coded = pl.from_pandas(rows).cast({"a": pl.Categorical})
        partitioned = dd.from_pandas(rows, npartitions=2, sort=False).categorize(["a"])
        for frame in (rows, coded, coded.to_arrow(), partitioned):
            built = nb.NPIV.from_formula(formula, frame)
            assert_same(built.fit(), expected)
            assert built._problem.targets[0].note == "treated against control"


def test_a_functional_by_small_steps_and_on_narrow_integers(data):
    def bend(d, h):
        return (h(d.assign(age=d.age + 1e-3)) - 2 * h(d) + h(d.assign(age=d.age - 1e-3))) / 1e-6

    def doubled(d, h):
        return (h(d.assign(age=2 * d.age)) - h(d)) / (3 * d.age**2)

    data["age"] = (data.firm + 30).astype("int8")
    targets = [nb.Coefficient("I(age ** 2)"), nb.Functional(bend), nb.Functional(doubled)]
    square, second, scaled = fit("y ~ I(age**2) + [x ~ z]", data, targets=targets).params
    assert (second / 2, scaled) == approx((square, square), rel=1e-5)


def test_slope_through_a_logarithm_near_zero(data):
    data = data.assign(u=np.exp(5 * data.x))
    res = fit(
        "y ~ [np.log(u) ~ z]",
        data,
        targets=[nb.AverageDerivative("u"), nb.Coefficient("np.log(u)")],
    )
    assert res.params.iloc[0] == approx(res.params.iloc[1] * np.mean(1 / data.u), rel=1e-6)


def test_a_kink_has_a_slope(data):
    kinked = fit(
        "y ~ [x + np.maximum(x, 0) ~ z + np.abs(z)]", data, targets=[nb.AverageDerivative("x")]
    )
    written = fit(
        "y ~ [x + I((x > 0) * x) ~ z + np.abs(z)]", data, targets=[nb.AverageDerivative("x")]
    )
    coefficients = fit("y ~ [x + np.maximum(x, 0) ~ z + np.abs(z)]", data).params
    assert kinked.params.iloc[0] == approx(coefficients @ [0, 1, np.mean(data.x > 0)])
    assert_same(kinked, written)


@pytest.mark.parametrize(
    "term",
    [
        "I(x > 1)",
        "I((x > 1) * 1.0)",
        "np.floor(x)",
        "np.where(x > 0, x, x - 0.01)",
        "bs(x, df=3, degree=0)",
        "C(np.sign(x))",
        "x.round()",
    ],
)
def test_a_step_has_no_slope(data, term):
    with pytest.raises(nb.IdentificationError, match="step"):
        fit(f"y ~ [x + {term} ~ spline(z, df=6)]", data, targets=[nb.AverageDerivative("x")])


@pytest.mark.parametrize(
    ("formula", "target", "message"),
    [
        (LINEAR, nb.AverageDerivative("z"), "none of the terms"),
        (LINEAR, nb.Coefficient("xx"), "Did you mean 'x'"),
        (LINEAR, nb.Contrast({"x": "high"}, {"x": 0}), "cannot be set"),
        (LINEAR, nb.Mean(where=np.zeros(400, dtype=bool)), "no rows"),
        (LINEAR, nb.Mean(weight="g"), "text"),
        (LINEAR, nb.Mean(where="s"), "True and False"),
        ("y ~ g + [x ~ z]", nb.Contrast({"g": "d"}, {"g": "a"}), "no level 'd'"),
        ("y ~ g + [x ~ z]", nb.AverageDerivative("g"), "category"),
        (
            "y ~ [np.log(positive) ~ z]",
            nb.Shift("positive", -1),
            r"np.log\(positive\) is undefined",
        ),
        ("y ~ w + I(2 * w) + [x ~ z]", nb.Coefficient("I(2 * w)"), "collinear"),
    ],
)
def test_impossible_targets(data, formula, target, message):
    with pytest.raises(nb.NPIVError, match=message):
        fit(formula, data, targets=[target])


def test_an_empty_cell(data):
    data, formula = data[(data.g != "c") | (data.a == 0)], "y ~ g * a + [x ~ z]"
    with pytest.raises(nb.IdentificationError, match="empty cell"):
        fit(formula, data, targets=[nb.Contrast({"a": 1}, {"a": 0})])
    res = fit(formula, data, targets=[nb.Contrast({"a": 1}, {"a": 0}, where=data.g == "a")])
    assert res.params.iloc[0] == approx(fit(formula, data).params["a"])
    assert res.predict(data.assign(a=1)).isna().equals(data.g == "c")


def test_proximal_forms():
    data = nb.datasets.simulate("proximal").data.assign(age=np.arange(2000) % 7)
    roles = {"outcome": "y", "treatment": "a", "treatment_proxies": "z", "outcome_proxies": ["w"]}
    constant = nb.proximal(data, covariates=["age"], form="constant", **roles)
    assert_same(constant, fit("y ~ a + age + [w ~ z]", data, targets=[nb.Coefficient("a")]))
    formula = "y ~ a + [spline(w, df=4) + a:spline(w, df=4) ~ spline(z, df=6) + a:spline(z, df=6)]"
    assert_same(
        nb.proximal(data, form="sieve", df=4, **roles), fit(formula, data), names=["effect(a)"]
    )
    with pytest.raises(nb.DataError, match="0 or 1"):
        nb.proximal(data.assign(a=data.a + 1), **roles)
    with pytest.raises(nb.OptionError, match="two roles"):
        nb.proximal(data, covariates="w", **roles)


@pytest.mark.parametrize(
    ("formula", "absorb", "same"),
    [
        ("y ~ spline(size) + w + [x ~ z]", "firm", "y ~ w + [x ~ z]"),
        ("y ~ spline(w) + spline(twin) + [x ~ z]", None, "y ~ spline(w) + [x ~ z]"),
        (
            "y ~ large * spline(w) + [x ~ z]",
            "firm",
            "y ~ spline(w) + spline(w):I(firm > 30) + [x ~ z]",
        ),
    ],
)
def test_a_default_target_that_the_data_leave_open_is_left_out(data, formula, absorb, same):
    data = data.assign(size=np.sqrt(data.firm), large=1 * (data.firm > 30), twin=data.w)
    res = fit(formula, data, absorb=absorb)
    assert not {"slope(size)", "slope(twin)", "effect(large)"} & set(res.params.index)
    assert_same(res, fit(same, data, absorb=absorb), 1e-6, names=["x"])


def test_coefficients_stand_in_for_an_endogenous_slope_that_is_left_open(data):
    with pytest.warns(nb.NPIVWarning, match=r"slope\(x\) is left out"):
        res = fit("y ~ [poly(x, 2) + twin ~ poly(z, 2)]", data.assign(twin=data.x))
    names = ["poly(x, 2)[0]", "poly(x, 2)[1]"]
    expected = fit("y ~ [poly(x, 2) ~ poly(z, 2)]", data, targets=list(map(nb.Coefficient, names)))
    assert_allclose(res.params[names], expected.params)


@pytest.mark.parametrize("form", ["linear", "sieve"])
def test_proximal_gives_the_average_of_an_effect_that_varies(form):
    """It is 2x + u, and few are treated where x is 1."""
    rng = np.random.default_rng(0)
    (u, z, w, e), x = rng.normal(size=(4, 50_000)), rng.integers(0, 2, 50_000)
    a = 1 * (rng.random(50_000) < 1 / (1 + np.exp(2.5 * x - 0.5 * u)))
    data = {"x": x, "a": a, "z": u + z / 2, "w": u + w / 2, "y": a * (2 * x + u) + x + u + e}
    roles = {"outcome": "y", "treatment": "a", "treatment_proxies": "z", "outcome_proxies": "w"}
    res = nb.proximal(data, covariates="x", form=form, **roles)
    assert abs(res.params.iloc[0] - 1) < 3 * res.bse.iloc[0] < 0.1
