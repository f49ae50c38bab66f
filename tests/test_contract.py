"""One quantity has one interval, however it is asked for.

Every covariance meets every estimator, with dummies and with absorbed effects. A new one joins by
being in its table; if it needs options, give them in `COV_KWDS`.
"""

import itertools
import zlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb
from npiv_bilinear.covariance.options import COVARIANCES
from npiv_bilinear.estimation import ESTIMATORS, PAPERS

COV_KWDS = {
    "cluster": [{"groups": "firm"}, {"groups": "region"}, {"groups": ["firm", "date"]}],
    "HAC": [{"maxlags": 2, "time": "date"}],
    "spatial": [{"coordinates": ["firm", "date"], "cutoff": 3}],
    # It gives errors to one coefficient alone, and has its own test of the contract below.
    "shift_share": [],
}
COVARIANCE_CASES = [(name, own) for name in COVARIANCES for own in COV_KWDS.get(name, [{}])]
# The only crossings that may be refused, with what the message must name.
REFUSALS = {
    ("ujive", "HAC"): "HAC",
    ("ujive", "firm-date"): "two-way",
    ("ujive", "spatial"): "spatial",
}
POINT = 0.7


def label(case):
    name, options = case
    return "-".join(np.atleast_1d(options["groups"])) if "groups" in options else name


def random_model(*key, sieve=False):
    """The data, the brackets and the weights. Each key gives another design."""
    rng, n = np.random.default_rng(zlib.crc32(repr(key).encode())), 480
    z, q, w, v, e = rng.normal(size=(5, n))
    firm, date = rng.integers(40, size=n), rng.integers(30, size=n)
    z += rng.choice([0, 0.7]) * rng.normal(size=40)[firm]
    x = rng.choice([0.35, 0.6, 1.0]) * z + 0.2 * q + 0.3 * w + v
    u = 0.7 * v + e * (1 + rng.choice([0, 0.5]) * np.abs(z)) + rng.normal(size=40)[firm]
    columns = {"y": x + sieve * x**2 / 4 + w + 0.2 * q + u, "x": x, "z": z, "q": q, "w": w}
    data = pd.DataFrame(columns).assign(firm=firm, region=firm // 2, date=date)
    data["weight"] = rng.uniform(0.3, 3, n) if rng.random() < 0.5 else 1.0
    brackets = "[spline(x) ~ spline(z) + q]" if sieve else rng.choice(["[x ~ z]", "[x ~ z + q]"])
    return data, brackets


def targets_for(data, effects, with_q):
    def slope(rows, h):
        return (h(rows.assign(x=POINT + 1e-5)) - h(rows.assign(x=POINT - 1e-5))) / 2e-5

    def both(rows, h):
        return h(rows.assign(x=rows.x + 1)) - 2 * h(rows.assign(w=rows.w + 1)) + h(rows)

    targets = {
        "shift": nb.Shift("x", 1),
        "w": nb.Coefficient("w"),
        "both": nb.Functional(both),
        "level": nb.Mean(at={"x": POINT}),
        "change": nb.Contrast({"x": POINT}, {"x": -1.0}),
        "reversed": nb.Contrast({"x": -1.0}, {"x": POINT}),
        "slope": nb.Functional(slope),
    }
    row = {"x": POINT, "w": 0.5} | ({"q": 0.2} if with_q else {})
    row |= {"region": data.region[0]} if effects == "dummies" else {}
    return targets | ({} if effects == "absorb" else {"row": nb.Mean(at=row)}), row


def built(data, brackets, effects):
    targets, row = targets_for(data, effects, "smooth" in brackets)
    formula = f"y ~ w + {'C(region) + ' * (effects == 'dummies')}{brackets}"
    absorb = "region" if effects == "absorb" else None
    return nb.NPIV.from_formula(
        formula, data, targets=targets, weights="weight", absorb=absorb
    ), row


def close(got, right, rtol=1e-5):
    assert_allclose(np.ravel(got).astype(float), np.ravel(right).astype(float), rtol, atol=1e-9)


def assert_the_ways_agree(res, row):
    table = res.to_frame(0.1)
    ends = table[["estimate", "se", "lower", "upper"]]
    assert np.isfinite(ends.loc["w", "se"])

    def of_test(test):
        return np.column_stack([test.effect, test.sd, test.conf_int(0.1)])

    each = res.t_test(np.eye(len(table)))
    close(of_test(each), ends)
    close(each.pvalue, table["pvalue"])
    close(np.sqrt(np.diag(res.cov_params())), table["se"])
    close(of_test(res.t_test("shift - 2 * w")), ends.loc["both"])
    close(res.delta_method(lambda p: p["shift"] - 2 * p["w"], 0.1, "wald").se, ends.se["both"])
    close(res.wald_test("shift = 2 * w", use_f=False).statistic, table.statistic["both"] ** 2)

    mirrored = ends.loc["change", ["estimate", "se", "upper", "lower"]] * [-1, 1, -1, -1]
    close(ends.loc["reversed"], mirrored)
    close(of_test(res.t_test("-change")), mirrored)

    curve = res.curve("x", [POINT], 0.1)
    close(curve[ends.columns], ends.loc["level"])
    close(curve[["band_lower", "band_upper"]], ends.loc["level", "lower":])
    close(curve[["derivative", *("derivative_" + ends.columns[1:])]], ends.loc["slope"])
    changes = res.curve("x", [-0.5, POINT, 1.0], 0.1, against={"x": -1.0})
    close(changes.loc[POINT, ends.columns], ends.loc["change"])
    assert (changes.band_lower <= changes.lower).all()
    if "row" in table.index:
        close(res.get_prediction(pd.DataFrame([row])).summary_frame(0.1), ends.loc["row"])


@pytest.mark.parametrize("effects", [None, "dummies", "absorb"])
@pytest.mark.parametrize("estimator", [PAPERS, *ESTIMATORS])
@pytest.mark.parametrize("case", COVARIANCE_CASES, ids=label)
def test_a_linear_model(case, estimator, effects):
    model, row = built(*random_model(case, estimator, effects), effects)
    options = {"estimator": estimator, "cov_type": case[0], "cov_kwds": case[1]}
    if cause := REFUSALS.get((estimator, label(case))):
        with pytest.raises(nb.OptionError, match=cause):
            model.fit(**options)
        return
    res = model.fit(**options)
    assert_the_ways_agree(res, row)
    own = res.compare(0.1).xs(estimator, level="estimator")
    close(own, res.to_frame(0.1)[own.columns])


@pytest.mark.parametrize("effects", [None, "dummies", "absorb"])
@pytest.mark.parametrize(
    "options",
    [{}, {"regularization": nb.Tikhonov()}, {"baseline": "linear"}, None],
    ids=["cutoff", "tikhonov", "completed", "selected"],
)
@pytest.mark.parametrize("case", COVARIANCE_CASES, ids=label)
def test_a_sieve(case, options, effects):
    model, row = built(*random_model(case, str(options), effects, sieve=True), effects)
    method = model.select_sieve if options is None else model.fit
    assert_the_ways_agree(method(cov_type=case[0], cov_kwds=case[1], **options or {}), row)


@pytest.mark.parametrize("effects", [None, "dummies", "absorb"])
@pytest.mark.parametrize("terms", ["[smooth(x, q) ~ smooth(z, q)]", "smooth(q) + [x ~ z]"])
@pytest.mark.parametrize("case", COVARIANCE_CASES, ids=label)
def test_smooth(case, terms, effects):
    model, row = built(random_model(case, terms, effects, sieve=True)[0], terms, effects)
    assert_the_ways_agree(model.fit(cov_type=case[0], cov_kwds=case[1]), row)


@pytest.mark.parametrize("sieve", [False, True])
@pytest.mark.parametrize("inference", ["wald", "textbook"])
@pytest.mark.parametrize("case", COVARIANCE_CASES, ids=label)
def test_each_kind_of_inference(case, inference, sieve):
    model, row = built(*random_model(case, inference, sieve=sieve), None)
    options = {"cov_type": case[0], "cov_kwds": case[1]}
    res, default = model.fit(**options, inference=inference), model.fit(**options)
    assert_the_ways_agree(res, row)
    close(res.params, default.params)
    close(res.conf_int(), res.conf_int(method="wald"))
    close(default.get_robustcov_results(**options, inference=inference).conf_int(), res.conf_int())
    close(res.get_robustcov_results(**options).conf_int(), res.conf_int())
    if inference == "wald":
        close(res.conf_int(), default.conf_int(method="wald"))


@pytest.mark.parametrize("sieve", [False, True])
@pytest.mark.parametrize(
    "case", [c for c in COVARIANCE_CASES if c[0] not in ("HAC", "spatial")], ids=label
)
def test_an_absorbed_effect_is_its_dummies(case, sieve):
    data, brackets = random_model(case, sieve=sieve)
    absorbed, dummies = (
        built(data, brackets, effects)[0].fit(cov_type=case[0], cov_kwds=case[1])
        for effects in ("absorb", "dummies")
    )
    close(absorbed.to_frame().iloc[:, :6], dummies.to_frame().iloc[:-1, :6])
    # The textbook's tests count absorbed effects and not dummies, as those of ivreghdfe do.
    for name in ("primary", "endogeneity", "underidentification") * (
        absorbed.inference == "default"
    ):
        tests = (getattr(res.diagnostics, name).statistic for res in (absorbed, dummies))
        close(*tests)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "options", [{}, {"cov_kwds": {"use_correction": True}}, {"cov_type": "HC1"}]
)
def test_a_row_of_the_comparison_is_that_estimators_fit(estimator, options):
    model = nb.NPIV.from_formula("y ~ w + [x ~ z + q]", random_model()[0])
    table, res = model.fit(**options).compare(), model.fit(estimator=estimator, **options)
    is_there = estimator in table.index.levels[1]
    assert is_there == ESTIMATORS[estimator].is_compared(res._run)
    if is_there:
        rows = table.xs(estimator, level="estimator")
        close(rows, np.column_stack([res.params, res.bse, res.conf_int(method="wald")]))


@pytest.mark.parametrize("case", COVARIANCE_CASES, ids=label)
def test_the_covariance_of_the_estimates_gives_the_error_of_a_combination(case):
    """Exactly for rows. Clusters have a leverage for each target, and two ways a floor for each."""
    data, _ = random_model(case)
    data["v"] = data.w + 0.3 * data.q
    model = nb.NPIV.from_formula("y ~ w + v + [x ~ z]", data)
    res = model.fit(cov_type=case[0], cov_kwds=case[1])
    pairs = [
        np.eye(4)[i] + s * np.eye(4)[j]
        for i, j in itertools.combinations(range(4), 2)
        for s in (1, -1)
    ]
    matrix = res.cov_params().to_numpy()
    errors = [np.sqrt(pair @ matrix @ pair) for pair in pairs]
    tolerance = {"firm-date": 0.1, "spatial": 0.1}.get(label(case), 0.03 if case[1] else 1e-9)
    assert errors == approx(res.t_test(np.array(pairs)).sd, rel=tolerance)
    assert np.linalg.eigvalsh(matrix)[0] > 0


@pytest.mark.filterwarnings("ignore::npiv_bilinear.CovarianceWarning")
@pytest.mark.parametrize("inference", ["default", "wald", "textbook"])
@pytest.mark.parametrize("effects", [None, "dummies", "absorb"])
def test_shift_share(effects, inference):
    data, rng = random_model(effects, inference)[0], np.random.default_rng(0)
    shares, shocks = rng.dirichlet(np.full(40, 0.1), len(data)), rng.normal(size=40)
    data = data.assign(z=shares @ shocks, x=data.x + 2 * shares @ shocks)
    targets = {"shift": nb.Shift("x", 2), "x": nb.Coefficient("x"), "w": nb.Coefficient("w")}
    options = {"cov_type": "shift_share", "cov_kwds": {"shares": shares, "shocks": shocks}}

    def fit(brackets="[x ~ z]", targets=targets, **more):
        formula = f"y ~ w + {'C(region) + ' * (effects == 'dummies')}{brackets}"
        absorb = "region" if effects == "absorb" else None
        model = nb.NPIV.from_formula(
            formula, data, targets=targets, weights="weight", absorb=absorb
        )
        return model.fit(inference=inference, **options | more)

    res = fit()
    ends = res.to_frame(0.1)[["estimate", "se", "lower", "upper"]]
    test = res.t_test("-x")
    close(ends.loc["shift"], 2 * ends.loc["x"])
    close([*test.sd, *test.conf_int(0.1)[0]], ends.loc["x", ["se", "upper", "lower"]] * [1, -1, -1])
    close(
        fit(cov_type="robust", cov_kwds={}).get_robustcov_results(**options).conf_int(),
        res.conf_int(),
    )
    (lean := fit()).remove_data()
    assert len(res.compare()) and str(res.summary()) == str(lean.summary())
    assert ends.loc["w", "se":].isna().all() and "others have none" in str(res.summary())
    for attempt in (
        lambda: res.curve("x"),
        lambda: res.wild_bootstrap("x"),
        lambda: fit("[x ~ z + q]"),
        lambda: fit("[spline(x) ~ spline(z)]", None),
        lambda: fit(estimator="ujive"),
        lambda: fit(estimator="liml"),
    ):
        with pytest.raises(nb.OptionError, match="shift_share"):
            attempt()
