"""The simulated designs carry the right truths."""

import numpy as np
import pytest

import npiv_bilinear as nb
from npiv_bilinear.datasets import DESIGNS, simulate

LARGE = 400_000
UNIDENTIFIED = {"several_lates", "no_secondary", "neither", "neither_clustered"}
WITH_CURVES = [name for name, design in DESIGNS.items() if design.curve]


def target_of_curve(sample):
    """The target of the structural curve on each row, by differences."""
    target, curve, x = sample.design.target, sample.design.curve, sample.data["x"].to_numpy()
    if isinstance(target, nb.Shift):
        return curve(x + target.amount) - curve(x)
    weight = sample.data[target.weight].to_numpy() if target.weight else 1
    if isinstance(target, nb.Mean):
        return weight * curve(x)
    return weight * (curve(x + 1e-4) - curve(x - 1e-4)) / 2e-4


def test_the_truths_differ_only_where_the_instruments_do_not_identify_the_target():
    samples = {name: simulate(name, 50) for name in DESIGNS}
    assert {name for name, s in samples.items() if s.estimand != s.structural} == UNIDENTIFIED
    assert all(sample.truth == sample.estimand for sample in samples.values())


@pytest.mark.parametrize("name", WITH_CURVES)
def test_the_structural_value_is_the_target_of_the_curve(name):
    sample = simulate(name, LARGE)
    weights = sample.data[sample.design.weights] if sample.design.weights else None
    found = np.average(target_of_curve(sample), weights=weights)
    assert found == pytest.approx(sample.structural, abs=0.006)


@pytest.mark.parametrize(
    ("name", "violation"),
    [("no_secondary", 1), ("neither", 0), ("out_of_reach", 1), ("many_knots_curved", None)],
)
def test_the_curve_leaves_an_error_that_the_instrument_cannot_predict(name, violation):
    sample = simulate(name, LARGE, violation=violation)
    error = sample.data["y"] - sample.design.curve(sample.data["x"])
    assert error.groupby(sample.data["z"].round().clip(-1, 1)).mean().abs().max() < 0.01


@pytest.mark.parametrize("violation", [0.5, 1])
@pytest.mark.parametrize("name", ["no_secondary", "neither"])
def test_the_estimand_is_the_least_norm_solution_on_cells(name, violation):
    sample = simulate(name, LARGE, violation=violation)
    x, y, z = (sample.data[column].to_numpy() for column in "xyz")
    # x and z share one binary class, so h is a line in the fitted value of the best instrument.
    best = z if name == "no_secondary" else np.tanh(z)
    _, cell = np.unique(np.round(8 * x), return_inverse=True)
    means = np.bincount(cell, best) / np.bincount(cell)
    centres = np.bincount(cell, x) / np.bincount(cell)
    coefficient = np.cov(y, best)[0, 1] / np.cov(means[cell], best)[0, 1]
    slope = coefficient * np.gradient(means, centres)[cell].mean()
    assert slope == pytest.approx(sample.estimand, rel=0.015)


def test_the_dial_scales_the_structural_value_of_a_curve_and_not_of_a_leak():
    for name, factor in {"no_secondary": 2, "out_of_reach": 2, "neither": 1}.items():
        doubled, plain = simulate(name, 50, violation=2), simulate(name, 50)
        assert doubled.structural == pytest.approx(factor * plain.structural)


def test_both_truths_of_several_complier_groups():
    sample = simulate("several_lates", LARGE)
    means = sample.data.groupby("z").mean()
    shares, effects = np.diff(means["x"]), np.diff(means["y"]) / np.diff(means["x"])
    assert effects == pytest.approx([12, -12, 12], abs=1.5)  # Errors are up to 0.45.
    assert shares @ effects == pytest.approx(sample.structural, abs=0.06)
    assert np.polyfit(means["x"], means["y"], 1)[0] == pytest.approx(sample.estimand, abs=0.15)


def test_the_repr_shows_both_truths():
    assert "estimand -2.4, structural value 0>" in repr(simulate("several_lates", 50))
