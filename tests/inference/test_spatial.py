"""Conley's errors against dense kernels."""

import pickle

import numpy as np
import pytest
from conftest import draw
from literal import LINEAR, SIEVE, assert_same, fit, matrix
from numpy.testing import assert_allclose
from pytest import approx

import npiv_bilinear as nb

TEXTBOOK = {"inference": "textbook"}


def spatial(**options):
    return {"cov_type": "spatial", "cov_kwds": options}


@pytest.fixture(scope="module")
def places():
    """Rows at 300 places on both sides of the date line, and the distances between them in km."""
    data, rng = draw(900), np.random.default_rng(1)
    place = rng.integers(300, size=900)
    data = data.assign(
        place=place, lat=rng.uniform(50, 60, 300)[place], lon=rng.uniform(170, 190, 300)[place]
    )
    data = data.assign(lon=(data.lon + 180) % 360 - 180, y=data.y + np.sin(data.lat))
    data = data.assign(z=data.z + np.sin(data.lat))
    north, east = np.radians(data[["lat", "lon"]].to_numpy().T)
    halves = np.sin((north[:, None] - north) / 2) ** 2
    halves += np.outer(np.cos(north), np.cos(north)) * np.sin((east[:, None] - east) / 2) ** 2
    return data, 2 * 6376 * np.arcsin(np.sqrt(halves))


def dual_and_residual(data, controls):
    """For x, with z as its instrument, times the roots of the weights; and the hat matrix."""
    root = np.sqrt(data[["weight"]].to_numpy())
    x, z = (root * matrix(f"{controls} + {last}", data) for last in "xz")
    duals, y = np.linalg.solve(z.T @ x, z.T), root[:, 0] * data.y.to_numpy()
    return duals[-1], y - x @ (duals @ y), z @ np.linalg.pinv(z)


@pytest.mark.parametrize("cutoff", [40, 150, 700])
@pytest.mark.parametrize("options", [{}, {"kernel": "bartlett"}, {"time": "s", "maxlags": 2}])
def test_against_the_dense_kernel(places, cutoff, options):
    data, distances = places
    kernel = (
        np.maximum(1 - distances / cutoff, 0)
        if "kernel" in options
        else 1.0 * (distances <= cutoff)
    )
    if "time" in options:
        lags = np.abs(np.subtract.outer(*[data.s.to_numpy()] * 2))
        kernel = np.where(lags == 0, kernel, (distances == 0) * np.maximum(1 - lags / 3, 0))
    g, e, hat = dual_and_residual(data, "w + g")
    options = spatial(latitude="lat", longitude="lon", cutoff=cutoff, **options)
    res, textbook = (
        fit("y ~ w + g + [x ~ z]", data, weights="weight", **options, **more)
        for more in ({}, TEXTBOOK)
    )
    assert textbook.bse["x"] ** 2 == approx((g * e) @ kernel @ (g * e) * 900 / 895)
    form = np.outer(g, g) * kernel @ (np.eye(900) - hat)
    corrected, rows = (
        (g * e) @ kernel @ (g * e) * (g @ g) / np.trace(form),
        fit("y ~ w + g + [x ~ z]", data, weights="weight"),
    )
    assert res.bse["x"] ** 2 == approx(max(corrected, rows.bse["x"] ** 2))
    assert res.df["x"] == approx(
        np.clip(np.trace(form) ** 2 / np.sum(form * form.T), 1, rows.df["x"])
    )
    assert ("independent rows" in " ".join(res.summary().notes)) == (corrected < rows.bse["x"] ** 2)


def test_an_absorbed_effect_takes_what_its_dummies_do(places):
    """Pairs of rows that are far apart lose half of their residuals."""
    data, distances = places[0].assign(pair=np.arange(900) // 2), places[1]
    g, e, hat = dual_and_residual(data, "w + C(pair)")
    form = np.outer(g, g) * (kernel := distances <= 150) @ (np.eye(900) - hat)
    data = data.assign(y=data.y + 2 * np.sin(data.lat))
    g, e, _ = dual_and_residual(data, "w + C(pair)")
    res = fit(
        "y ~ w + [x ~ z]",
        data,
        weights="weight",
        absorb="pair",
        **spatial(latitude="lat", longitude="lon", cutoff=150),
    )
    assert res.bse["x"] ** 2 == approx((g * e) @ kernel @ (g * e) * (g @ g) / np.trace(form))


def test_a_cutoff_that_links_no_rows_is_robust():
    data = draw().assign(east=np.arange(400))
    for formula in (LINEAR, SIEVE):
        with pytest.warns(nb.CovarianceWarning, match="No two places"):
            res = fit(formula, data, **spatial(coordinates=["east"], cutoff=0.5))
        expected = fit(formula, data)
        assert_same(res, expected, 0.01)
        rivals = res.compare().estimate
        assert_allclose(rivals, expected.compare().estimate[rivals.index])
        assert_allclose(np.diff(res.conf_int()), np.diff(expected.conf_int()), 0.03)


def test_places_far_apart_are_clusters(data):
    near = fit(LINEAR, data, **spatial(coordinates=data[["firm"]], cutoff=0.5))
    clusters = fit(LINEAR, data, cov_type="cluster", cov_kwds={"groups": "firm"})
    assert near.df["x"] == approx(clusters.df["x"], rel=0.1)
    shifts = [
        (res.compare().loc["x", "bias_corrected"] - res.params["x"]).estimate
        for res in (near, clusters)
    ]
    assert shifts[0] == approx(shifts[1], rel=0.05)


def test_a_distance_equal_to_the_cutoff_counts(data):
    grid = data.assign(east=0.1 * (data.index % 20), north=0.1 * (data.index // 20))
    assert_same(
        *(
            fit(LINEAR, grid, **spatial(coordinates=["east", "north"], cutoff=c), **TEXTBOOK)
            for c in (0.1, 0.11)
        )
    )


def test_the_textbooks_variance_can_be_negative_and_ours_cannot(places):
    options = spatial(latitude="lat", longitude="lon", cutoff=700)
    formula = "y ~ w + C(firm) + [x ~ z]"
    with pytest.warns(nb.CovarianceWarning, match="spatial variance.*negative"):
        assert fit(formula, places[0], **options, **TEXTBOOK).bse.hasnans
    res = fit(formula, places[0], **options)
    assert np.linalg.eigvalsh(res.cov_params())[0] > 0
    res.remove_data()
    assert str(pickle.loads(pickle.dumps(res)).summary()) == str(res.summary())


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({"cutoff": None}, "needs cov_kwds"),
        ({"cutoff": -1}, "cutoff must"),
        ({"cutoff": "100km"}, "cutoff must"),
        ({"latitude": "lon", "longitude": "lat"}, "swapped"),
        ({"longitude": None}, "latitude and longitude"),
        ({"coordinates": ["w", "q"]}, "latitude and longitude"),
        ({"latitude": "gaps"}, "gaps.*missing"),
        ({"latitude": "g"}, "text"),
        ({"latitude": np.zeros(5)}, "latitude must be"),
        ({"kernel": "gaussian"}, "kernel"),
        ({"maxlags": 2}, "time and maxlags"),
    ],
)
def test_bad_options(places, options, naming):
    data = places[0].assign(gaps=places[0].lat.mask(places[0].a > 0))
    with pytest.raises(nb.NPIVError, match=naming):
        fit(
            LINEAR,
            data,
            **spatial(**{"latitude": "lat", "longitude": "lon", "cutoff": 100} | options),
        )
