"""HAC with dates, against a double sum over the rows."""

import numpy as np
import pandas as pd
import pytest
from literal import LINEAR, assert_same, fit, matrix, two_stage
from numpy.testing import assert_allclose

import npiv_bilinear as nb


def hac(data, **options):
    return fit(LINEAR, data, weights="weight", cov_type="HAC", cov_kwds={"maxlags": 3, **options})


@pytest.mark.parametrize("periods", [60, 900])
def test_rows_in_any_order_with_gaps_and_shared_dates(data, periods):
    time = np.random.default_rng(0).integers(0, periods, len(data))
    time += 50 * (time > 30)
    x, z = matrix("w + x", data), matrix("w + z + q", data)
    influence = two_stage(data.y.to_numpy(), x, z, data.weight.to_numpy())[1] / len(data)
    right = influence.T @ np.maximum(1 - np.abs(time - time[:, None]) / 4, 0) @ influence
    assert_allclose(hac(data, time=time, use_correction=False).cov_params(), right)
    count = len(set(time))
    scaled = hac(data.assign(date=time), time="date", use_correction=True)
    assert_allclose(scaled.cov_params(), right * count / (count - 1) * 399 / 397)


def test_without_lags_the_dates_are_clusters(data):
    found = hac(data, time="year", maxlags=0)
    right = fit(LINEAR, data, weights="weight", cov_type="cluster", cov_kwds={"groups": "year"})
    assert_same(found, right)
    assert_allclose(found.conf_int(), right.conf_int())


def test_a_date_index_gives_the_dates(data):
    data = data.assign(step=np.arange(400), y=data.y.mask(data.index % 5 == 0))
    dated = data.set_axis(pd.date_range("1990", periods=400, freq="MS"))
    assert_same(hac(dated.sample(frac=1, random_state=0)), hac(data, time="step"))
    # With no dates, the rows that remain are consecutive.
    consecutive = hac(data.dropna(), time=np.arange(320))
    assert_same(hac(data), consecutive)
    seconds = np.cumsum(np.random.default_rng(0).integers(7, 1000, 400))
    irregular = data.set_axis(pd.to_datetime(seconds, unit="s"))
    with pytest.raises(nb.DataError, match="number the dates"):
        hac(irregular)
    assert_same(
        hac(irregular, time=pd.factorize(irregular.index, sort=True)[0]), hac(data, time="step")
    )


@pytest.mark.parametrize("times", [1600 + np.arange(400), 1900 + np.arange(400) / 4])
def test_an_index_of_numbers_that_is_out_of_order(data, times):
    indexed = data.set_axis(pd.Index(times, name="when"))
    shuffled = indexed.sample(frac=1, random_state=0)
    for rows in (shuffled, shuffled.set_index("g", append=True).swaplevel()):
        with pytest.raises(nb.DataError, match="'when'"):
            hac(rows)
        assert_same(hac(rows, time="when"), hac(data))
    assert_same(hac(indexed), hac(data))
    assert_same(hac(indexed[::-1]), hac(data))
    with pytest.warns(nb.CovarianceWarning, match="'when' has gaps"):
        hac(indexed.drop(times[10:20]))


def test_the_lags_must_fit_in_the_span(data):
    with pytest.raises(nb.OptionError, match="less than the 2 that"):
        hac(data, time="a")


@pytest.mark.parametrize(("frequency", "code"), [("Q", "%Y%q"), ("M", "%Y%m"), ("D", "%Y%m%d")])
def test_dates_written_as_one_number_are_refused(data, frequency, code):
    periods = pd.period_range("1900-01-01", periods=len(data), freq=frequency)
    data["time"] = periods.strftime(code).astype(int)
    with pytest.raises(nb.DataError, match="false gaps"):
        fit(LINEAR, data, cov_type="HAC", cov_kwds={"maxlags": 2, "time": "time"})


def test_lags_that_reach_no_other_period(data):
    with pytest.warns(nb.CovarianceWarning, match="5 apart"):
        fit(LINEAR, data, cov_type="HAC", cov_kwds={"maxlags": 2, "time": 5 * data.year})


def test_dates_in_a_level_of_the_index_must_be_in_order(data):
    levels = [list("dcba"), pd.date_range("2000-01-01", periods=100)]
    panel, hac = data.set_axis(pd.MultiIndex.from_product(levels)), {"maxlags": 2}
    in_order, plain = (fit(LINEAR, d, cov_type="HAC", cov_kwds=hac) for d in (panel, data))
    assert_same(in_order, plain)
    for rows in (panel.sample(frac=1, random_state=0), panel.sort_index(level=1)):
        with pytest.raises(nb.DataError, match="as time in cov_kwds"):
            fit(LINEAR, rows, cov_type="HAC", cov_kwds=hac)
