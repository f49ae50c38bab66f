"""What fixed effects leave unknown is judged from what a target does, and not from its name."""

import numpy as np
import pytest
from literal import assert_same, fit

import npiv_bilinear as nb

BRACKETS = "[x + x:{0} ~ z + z:{0}]"
EFFECTS = [("", ["firm", "year"]), ("C(firm) + C(year) + ", None)]


@pytest.fixture
def data(data):
    """Firms determine the first three, and firms and years together determine age."""
    south = data.firm < 30
    return data[data.duplicated("firm", keep=False)].assign(
        south=1.0 * south,
        size=np.sin(data.firm),
        region=south.map({True: "south", False: "north"}),
        age=data.year - data.firm,
    )


def moved(rows, h):
    return h(rows.assign(south=1.0)) - h(rows.assign(south=0.0))


@pytest.mark.parametrize(("dummies", "absorb"), EFFECTS)
@pytest.mark.parametrize(
    ("variable", "target"),
    [
        ("south", nb.Contrast({"south": 1}, {"south": 0})),
        ("south", nb.Mean(at={"south": 1})),
        ("south", nb.Functional(moved)),
        ("region", nb.Contrast({"region": "south"}, {"region": "north"})),
        ("size", nb.AverageDerivative("size")),
        ("age", nb.Shift("age", 1)),
    ],
)
def test_a_variable_that_the_effects_span_has_no_effect(data, variable, target, dummies, absorb):
    formula = f"y ~ {dummies}{BRACKETS.format(variable)}"
    with pytest.raises(nb.IdentificationError, match=f"'{variable}', whose own effect"):
        fit(formula, data, targets=[target], absorb=absorb)


@pytest.mark.parametrize(("dummies", "absorb"), EFFECTS)
def test_but_its_interaction_has(data, dummies, absorb):
    def difference(rows, h):
        return moved(rows.assign(x=1.0), h) - moved(rows.assign(x=0.0), h)

    targets = {
        "interaction": nb.Functional(difference),
        "in the south": nb.Contrast({"south": 1, "x": 1}, {"south": 1, "x": 0}),
        "a": nb.Contrast({"a": 1}, {"a": 0}),
    }
    formula = f"y ~ {dummies}w:a + {BRACKETS.format('south')}"
    res, params = (
        fit(formula, data, targets=targets, absorb=absorb),
        fit(formula, data, absorb=absorb).params,
    )
    expected = [params["x:south"], params["x"] + params["x:south"], params["w:a"] * data.w.mean()]
    assert res.params.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("dummies", "absorb"), EFFECTS)
def test_nor_has_it_a_default_target_or_a_curve(data, dummies, absorb):
    res = fit(f"y ~ {dummies}spline(w) + spline(w):size + [x ~ z]", data, absorb=absorb)
    assert "slope(w)" in res.params and "slope(size)" not in res.params
    with pytest.raises(nb.IdentificationError, match="curve in 'size'"):
        res.curve("size")


def test_a_functional_under_absorb_may_not_need_the_level_or_the_effects(data):
    formula, options = "y ~ w + [spline(x) ~ spline(z)]", {"absorb": "firm:a"}
    shift = nb.Functional(lambda d, h: h(d.assign(x=d.x + 1)) - h(d))
    assert_same(*(fit(formula, data, targets=[t], **options) for t in (shift, nb.Shift("x", 1))))
    for m in (lambda d, h: d.w * h(d), lambda d, h: h(d.assign(x=0, firm=1)) - h(d)):
        with pytest.raises(nb.OptionError, match="absorb= leaves unknown"):
            fit(formula, data, targets=[nb.Functional(m)], **options)
