"""The check of a linear model's controls."""

import numpy as np
import pandas as pd
import pytest
from literal import fit
from pytest import approx

import npiv_bilinear as nb

LINEAR = "y ~ a + b + c + [x ~ z]"


def draw(seed, in_instrument=1, in_outcome=1, n=1500):
    rng = np.random.default_rng(seed)
    a, b, c, z, v, e = rng.normal(size=(6, n))
    z += in_instrument * a * b
    columns = {"y": z + 2 * v + in_outcome * a * b + e, "x": z + v, "z": z, "a": a, "b": b, "c": c}
    return pd.DataFrame(columns).assign(
        firm=rng.integers(50, size=n), weight=rng.uniform(0.5, 2, n)
    )


@pytest.mark.parametrize("n", [1500, 30_000])
@pytest.mark.parametrize("options", [{}, {"weights": "weight"}, {"absorb": "firm"}])
def test_the_refit_is_the_fit_with_those_columns(options, n):
    """Controls of two values have products and no powers, so a formula can say what was added."""
    data, plain = draw(3, n=n), {"cov_type": "HC0"}
    data[["a", "b", "c"]] = np.sign(data[["a", "b", "c"]])
    res = fit(LINEAR, data, **options, **plain)
    row = res.diagnostics.functional_form.loc["x"]
    assert row["columns"].startswith("a:b") and row.flagged
    richer = fit(f"{LINEAR} + {row['columns'].replace(',', ' +')}", data, **options, **plain)
    assert (row.refit, row.refit_se) == approx((richer.params["x"], richer.bse["x"]))
    change = (richer.influence["x"] - res.influence["x"]) / n
    assert row.t == approx(row["shift"] / np.linalg.norm(change))


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}])
def test_it_fires_only_when_the_form_matters(options):
    def share(*sizes):
        fits = (fit(LINEAR, draw(seed, *sizes), **options) for seed in range(30))
        return np.mean([res.diagnostics.functional_form.flagged.item() for res in fits])

    assert share(1, 1) == 1 and share(0, 1) + share(1, 0) < 0.1


def test_the_summary_gives_a_formula_that_mends_it():
    data = draw(0).assign(g=lambda rows: rows.firm % 3)
    res = fit("y ~ a + b + I(b**2) + C(g) + [x ~ z]", data)
    res.remove_data()
    formula = "y ~ smooth(a, b) + C(g) + I(b ** 2) + [x ~ z]"
    assert formula in " ".join(str(res.summary()).split())
    assert fit(formula, data).params["x"] == approx(1, abs=0.1)
    assert "controls' form" not in str(fit(LINEAR, draw(0, 0, 0)).summary())


def test_an_instrument_that_is_mostly_a_function_of_the_controls_gets_no_refit():
    text = " ".join(str(fit(LINEAR, draw(0, 2)).summary()).split())
    assert "largely a function of a:b" in text and "among them" not in text


def test_it_is_refused_for_smooth():
    with pytest.raises(nb.UnavailableError, match="no smooth"):
        _ = fit("y ~ smooth(a, b) + [x ~ z]", draw(0)).diagnostics.functional_form
