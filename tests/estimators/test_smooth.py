"""``smooth``: its estimator against dense algebra, what it is invariant to, and its limits."""

import numpy as np
import pandas as pd
import pytest
from literal import assert_same, fit
from numpy.testing import assert_allclose
from pytest import approx
from scipy.interpolate import CubicSpline

import npiv_bilinear as nb
from npiv_bilinear.bases import RoughnessBasis

BOTH = "y ~ [smooth(x, w) ~ smooth(z, w)]"


def truth(rows):
    return np.sin(rows.x) + rows.x * rows.w / 2 + rows.w**2 / 2


def draw(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    z, w, v, e, q = rng.normal(size=(5, n))
    data = pd.DataFrame({"x": 0.8 * z + 0.2 * w + 0.6 * v, "z": z, "w": w, "q": q})
    more = {"firm": rng.integers(40, size=n), "g": rng.choice(["a", "b", "c"], n)}
    return data.assign(y=truth(data) + (v + e) / 2, count=rng.integers(1, 4, n), **more)


def through(f, seed, n=2000):
    """The instrument is valid only given `f` of four controls. The effect is 1."""
    rng = np.random.default_rng(seed)
    w, (v, e) = rng.normal(size=(4, n)), rng.normal(size=(2, n))
    z = f(w) + rng.normal(size=n)
    return pd.DataFrame(w.T, columns=list("abcd")).assign(y=z + 2 * v + f(w) + e, x=z + v, z=z)


def test_the_basis_is_orthonormal_and_ordered_by_roughness():
    x = np.random.default_rng(0).gamma(3, size=2000)
    basis, grid = RoughnessBasis(x, 10), np.linspace(x.min(), x.max(), 20_001)
    values = np.column_stack([np.ones(len(x)), basis.transform(x)])
    assert_allclose(values.T @ values / len(x), np.eye(values.shape[1]), atol=1e-8)
    second = CubicSpline(grid, basis.transform(grid)[:, 1:])(grid, 2)
    roughness = second.T @ second
    sizes = np.sqrt(np.diag(roughness))
    assert (np.diff(sizes) > 0).all()
    assert_allclose(roughness / np.outer(sizes, sizes), np.eye(len(sizes)), atol=1e-3)


def test_the_estimate_and_its_error_are_those_of_the_manual():
    data = draw(600)
    res = fit(BOTH, data, cov_kwds={"use_correction": False}, inference="wald")
    run, n = res._run, len(data)
    roles, columns = (
        run.equations.roles,
        run.problem.design.matrix.evaluate(run.problem.sample("").data)[0].T,
    )
    c, phi, psi = (columns[:, own] for own in (roles.controls, roles.endogenous, roles.instruments))

    def net(values):
        return values - c @ np.linalg.lstsq(c, values, rcond=None)[0]

    q, bends = np.linalg.qr(net(psi))[0], roles.endogenous[1:]
    a, b = q.T @ phi, run.smoothed.baseline[bends]
    prior = np.linalg.inv(run.smoothed.operator.x_basis.precision[np.ix_(bends, bends)])
    spare = np.linalg.svd(a[:, :1])[0][:, 1:]
    seen, noise = spare.T @ a[:, 1:], n * run.smoothed.filter.penalty * np.eye(spare.shape[1])
    second = prior @ seen.T @ np.linalg.solve(seen @ prior @ seen.T + noise, spare.T)
    inverse = np.vstack([np.linalg.pinv(a[:, :1]) @ (np.eye(len(a)) - a[:, 1:] @ second), second])
    debiased = inverse @ (3 * a @ inverse - 2 * a @ inverse @ a @ inverse)
    beta = np.append(0, b) + debiased @ q.T @ (data.y - phi[:, 1:] @ b)
    residual = net(data.y.to_numpy() - phi @ beta)
    assert_allclose(res.resid, residual, atol=1e-8)

    target = run.problem.vectors.means[roles.endogenous, 0]
    assert res.params.iloc[0] == approx(target @ beta)
    g, riesz = q @ debiased.T @ target, net(phi) @ inverse @ debiased.T @ target
    slopes = (
        res.predict(data.assign(x=data.x + 1e-5)) - res.predict(data.assign(x=data.x - 1e-5))
    ) / 2e-5
    scores = g * residual + (riesz - g) * (q @ q.T @ residual) + (slopes - slopes.mean()) / n
    assert res.bse.iloc[0] == approx(np.linalg.norm(scores), rel=1e-3)


def test_it_finds_the_form():
    data, new = draw(4000), draw(1000, 1)
    res = fit("y ~ [smooth(x, w, q) ~ smooth(z, w, q)]", data)
    assert np.mean((res.predict(new) - truth(new)) ** 2) < 0.02
    found = res.diagnostics.smooth_terms.query("step == 'outcome' and evidence > 2")
    assert set(found.variables) == {("x",), ("w",), ("w", "x")}
    assert "bends in w and x, and the interactions w:x" in " ".join(str(res.summary()).split())
    assert res.diagnostics.endogenous_columns == ["x"] and list(res.params.index) == ["slope(x)"]


def test_the_intervals_cover():
    targets = [nb.AverageDerivative("x", where="high"), nb.Mean(at={"x": 1.0, "w": 0.5})]
    truths = [
        np.mean(np.cos((many := draw(10**6).query("w > 0")).x) + many.w / 2),
        np.sin(1) + 0.375,
    ]
    samples = (draw(500, seed).eval("high = w > 0") for seed in range(60))
    ends = np.array([fit(BOTH, data, targets=targets).conf_int() for data in samples])
    assert np.mean((ends[..., 0] < truths) & (truths < ends[..., 1])) > 0.93
    exact = 2 * 1.96 * ends.mean(axis=2).std(axis=0)
    assert (np.median(np.ptp(ends, axis=2), axis=0) < 3 * exact).all()


@pytest.mark.parametrize("n", [800, 25_000])
def test_order_and_units_are_of_no_account(n):
    data = draw(n).eval("y = y > 0.5" if n > 20_000 else "y = y")
    res = fit("y ~ [smooth(x, w, g) ~ smooth(z, w, g)]", data)
    moved = data.eval("w = 1000 * w + 7").eval("x = x / 50").sample(frac=1, random_state=0)
    other = fit("y ~ [smooth(g, w, x) ~ smooth(w, z, g)]", moved)
    assert_allclose(other.conf_int() / 50, res.conf_int(), rtol=1e-6)


def test_frequency_weights_are_copies():
    data = draw(400)
    counted = nb.NPIV.from_formula(BOTH, data, freq_weights="count").fit()
    assert_same(counted, fit(BOTH, data.loc[data.index.repeat(data["count"])]), rtol=1e-6)


def test_a_category_is_the_same_as_text_or_in_c():
    data = draw().eval("y = y + x * (g == 'b')")
    coded = data.assign(g=data.g.map({"a": 1, "b": 2, "c": 3}))
    res = fit(
        "y ~ [smooth(x, g) ~ smooth(z, g)]", data, targets=[nb.AverageDerivative("x", by="g")]
    )
    other = fit(
        "y ~ [smooth(x, C(g)) ~ smooth(z, C(g))]",
        coded,
        targets=[nb.AverageDerivative("x", by="g")],
    )
    assert_same(res, other)
    assert res.params.iloc[1] - res.params.iloc[0] == approx(1, abs=0.3)


def test_an_endogenous_category_has_an_effect_for_each_level():
    data = draw(3000)
    data["level"] = pd.cut(data.x, [-9, -0.5, 0.5, 9], labels=["low", "middle", "high"])
    data["y"] += 2 * (data.level == "high") - truth(data)
    ends = fit("y ~ [smooth(level, w) ~ smooth(z, w)]", data).conf_int()
    assert ((ends[0] < [0, 2]) & (ends[1] > [0, 2])).all() and ends[0].iloc[1] > 1.5


def test_off_the_joint_support_there_is_no_bounded_interval():
    data = draw().eval("x = w + x / 5")
    far = nb.Functional(lambda rows, h: h(rows.assign(x=rows.x + 2)) - h(rows))
    targets = {"near": nb.Shift("x", 0.05), "far": far, "set": nb.Mean(at={"x": 0.0})}
    res = fit(BOTH, data, targets=targets)
    assert np.isinf(res.conf_int()[0]).tolist() == [False, True, True]
    assert np.isinf(res.t_test("near + set").conf_int()).all()
    assert "never take together" in " ".join(str(res.summary()).split())
    rows = pd.DataFrame({"x": [1.0, 1.0], "w": [1.0, -1.0]})
    for copies in (1, 300):
        ends = res.get_prediction(pd.concat([rows] * copies)).conf_int()
        assert np.isinf(ends[0]).tolist() == [False, True] * copies
    curve = res.curve("x", [-1.0, 1.0], at={"w": 1.0})
    assert curve.off_support.tolist() == np.isinf(curve.band_upper).tolist() == [True, False]


def test_a_search_that_has_not_settled_gives_no_bounded_interval():
    def unbounded(f):
        fits = [fit("y ~ smooth(a, b, c, d) + [x ~ z]", through(f, seed)) for seed in range(8)]
        return [res for res in fits if np.isinf(res.conf_int().loc["x"]).all()]

    dense = unbounded(lambda w: np.cos(w.sum(axis=0)))
    assert len(dense) == 8 and "has not settled" in " ".join(str(dense[0].summary()).split())
    assert len(unbounded(lambda w: 3.0 * np.where(w[0] > 0, w[1] > 0, w[2] > 0))) == 8
    assert len(unbounded(lambda w: w[0] * w[1])) <= 1


@pytest.mark.parametrize("clusters", [None, 5])
def test_flexible_controls_remove_the_bias_of_linear_ones(clusters):
    data = through(lambda w: w[0] * w[1], 0)
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": data.index % clusters}} if clusters else {}
    )
    assert fit("y ~ a + b + c + d + [x ~ z]", data, **options).params["x"] > 1.4
    assert fit("y ~ smooth(a, b, c, d) + [x ~ z]", data, **options).params["x"] == approx(
        1, abs=0.1
    )


def test_the_search_makes_no_first_stage_out_of_noise():
    def covers(seed):
        z, w, q, v, e = np.random.default_rng(seed).normal(size=(5, 400))
        data = {"y": v + e / 2, "x": v, "z": z, "w": w, "q": q}
        return fit("y ~ w + q + [x ~ smooth(z, w, q)]", data).pvalues["x"] > 0.05

    assert np.mean([covers(seed) for seed in range(100)]) > 0.88


def test_a_variable_in_rbf_on_both_sides_is_a_control():
    res = fit("y ~ [rbf(x, w) ~ rbf(z, w)]", draw())
    assert res.diagnostics.endogenous_columns == ["x"]
    assert_same(res, fit("y ~ w + [rbf(x, w) ~ rbf(z, w)]", draw()))


def test_proximal_inference():
    data = nb.datasets.simulate("proximal", 4000, seed=0)
    roles = {"outcome": "y", "treatment": "a", "treatment_proxies": "z", "outcome_proxies": "w"}
    lower, upper = nb.proximal(data.data, form="smooth", **roles).conf_int().iloc[0]
    assert 0.6 < lower < 1 < upper < 1.4


def test_the_plots_show_the_fit_where_there_are_data():
    data = draw().eval("x = x + w")
    res = fit(BOTH, data)
    line = res.plot_effect("w", between=(0.0, 0.5)).lines[0]
    rows = pd.DataFrame({"w": line.get_xdata()})
    assert_allclose(
        line.get_ydata(), res.predict(rows.assign(x=0.5)) - res.predict(rows.assign(x=0.0))
    )
    mesh = res.plot_surface("x", "w").collections[0]
    values, corners = mesh.get_array(), mesh.get_coordinates()
    x, w = corners[25:27, 25:27].mean(axis=(0, 1))
    assert values[25, 25] == approx(res.predict({"x": [x], "w": [w]}).item())
    assert values.mask[0, -1] and values.mask[-1, 0]


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ smooth(w):q + [x ~ z]", {}, "whole term"),
        ("y ~ smooth(w, df=3) + [x ~ z]", {}, "nothing to tune"),
        ("y ~ [smooth(x, w) ~ z]", {}, "too few instruments"),
        ("y ~ [smooth(x) ~ smooth(x)]", {}, "exogenous"),
        (f"y ~ smooth({', '.join(f'I(w + {i})' for i in range(31))}) + [x ~ z]", {}, "at most 30"),
        (BOTH, {"estimator": "liml"}, "smooth"),
        (BOTH, {"crossfit": nb.CrossFit()}, "whole sample"),
        (BOTH, {"targets": [nb.Coefficient("x")]}, "no coefficient"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(nb.NPIVError, match=cause):
        fit(formula, draw(300), **options)
