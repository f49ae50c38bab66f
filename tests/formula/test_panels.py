"""Index levels, interacted groupings, and positions in time."""

import numpy as np
import pandas as pd
import pytest
from literal import LINEAR, assert_same, fit

import npiv_bilinear as nb


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


@pytest.mark.parametrize("levels", [["firm"], ["firm", "year"], ["weight", "a", "x", "g"]])
def test_index_levels_are_variables(data, levels):
    formula = "y ~ year + w.groupby(firm).shift(1) + g + [x + x:g ~ z + z:g]"
    options = {"absorb": "firm", "weights": "weight", "subset": "a", **clustered(["firm", "year"])}
    options["targets"] = [nb.Shift("x", 1, by="g", where="a"), nb.Coefficient("year")]
    assert_same(fit(formula, data.set_index(levels), **options), fit(formula, data, **options))
    res = fit("y ~ year + g + [x ~ z]", data)
    assert res.predict(data.set_index(levels)).tolist() == res.predict(data).tolist()


def test_a_series_is_matched_by_the_names_of_its_levels(data):
    panel = data.set_axis(pd.MultiIndex.from_product([range(20)] * 2, names=["unit", "period"]))
    assert_same(
        fit(LINEAR, panel, weights=panel.weight.swaplevel().sort_index()),
        fit(LINEAR, panel, weights="weight"),
    )


def test_interacted_effects_and_clusters(data):
    data["g"] = data.g.mask(data.index == 3)
    data["cell"] = data.g + data.s.astype(str) + data.a.astype(str)
    assert_same(
        fit(LINEAR, data, absorb=["g:s:a", "firm"], **clustered(["g : s : a", "year"])),
        fit(LINEAR, data, absorb=["cell", "firm"], **clustered(["cell", "year"])),
    )
    named = data.assign(**{"g:s": data.firm})
    assert_same(fit(LINEAR, named, absorb="g:s"), fit(LINEAR, data, absorb="firm"))
    for options in ({"absorb": "s^a"}, {"absorb": "s#a"}, clustered("s^a")):
        with pytest.raises(nb.DataError, match="write 's:a'"):
            fit(LINEAR, data, **options)


STEPS = np.array([3, 0, 1, 2, 2, 7, 8, 9, 10, 4, 11, 12, 14, 13, 19, 20])


ENDS = pd.offsets.MonthEnd(), pd.offsets.BMonthEnd(), pd.offsets.QuarterEnd()


def sample(data, **options):
    return nb.NPIV.from_formula(LINEAR, data, **options)._specification.sample


@pytest.mark.parametrize(
    "calendar",
    [
        *(
            pd.date_range("2019-12-01", periods=21, freq=frequency)
            for frequency in ("D", "B", "W", "2W", "MS", "BMS", "QS", "YS", "h", *ENDS)
        ),
        pd.date_range("2019-01-01", periods=21, freq="MS") + pd.Timedelta(days=14),
        pd.date_range("2021-03-20", periods=21, tz="Europe/Paris"),
        pd.date_range("2021-03-27 18:00", periods=21, freq="h", tz="Europe/Paris"),
        pd.Index(pd.date_range("2020", periods=21, freq="MS").date),
        pd.date_range("2020", periods=21, freq="WOM-1FRI"),
        # Two of the Fridays are holidays.
        pd.date_range("2020", periods=21, freq="W-FRI")
        - pd.to_timedelta(1 * (np.arange(21) % 10 == 9), "D"),
        pd.period_range("2020", periods=21, freq="Q"),
    ],
)
def test_dates_count_in_their_own_frequency(data, calendar):
    data, times = data.head(len(STEPS)), calendar[STEPS]
    assert sample(data.set_axis(times)).times().tolist() == STEPS.tolist()
    assert sample(data.assign(when=times)).times("when").tolist() == STEPS.tolist()
    keep = STEPS % 2 == 0
    assert sample(data, subset=keep).times(times).tolist() == STEPS[keep].tolist()


@pytest.mark.parametrize("in_a_year", [2, 4, 12])
@pytest.mark.parametrize("stored", [np.float64, np.float32, lambda years: years.round(2)])
@pytest.mark.parametrize("offset", [0, 0.5, 1])
def test_fractional_years_are_periods(data, in_a_year, stored, offset):
    times = stored(1960 + (STEPS + offset) / in_a_year)
    assert sample(data.head(len(STEPS))).times(times).tolist() == STEPS.tolist()


@pytest.mark.parametrize(
    "years",
    [np.r_[1960:1963, 1964:2020:2], np.cumsum([1950, *[2, 3] * 9]), np.r_[1960:2000:4, 2002]],
)
def test_irregular_dates_keep_their_gaps(data, years):
    dated = data.head(len(years)).set_axis(pd.to_datetime(years.astype(str)))
    assert sample(dated).dates(None).tolist() == (years - years[0]).tolist()


def test_whole_numbers_count_as_they_are(data):
    data = data.head(len(STEPS)).assign(when=1990 + 2 * STEPS)
    assert sample(data).times() is None
    for rows, value in (
        (data, "when"),
        (data, data.when[::-1]),
        (data, list(1.0 * data.when)),
        (data.set_index(["g", "when"]), "when"),
    ):
        assert sample(rows).times(value).tolist() == (2 * STEPS).tolist()


@pytest.mark.parametrize(
    "times",
    [
        np.sqrt(STEPS),
        1990 + STEPS // 4 + (STEPS % 4 + 1) / 10,
        1990 + STEPS // 12 + (STEPS % 12 + 1) / 100,
        pd.to_datetime(1990 + STEPS / 4),
        [f"{1 + step % 12}/1/2020" for step in STEPS],
        np.where(STEPS == 3, np.nan, STEPS),
        pd.Timestamp("2020") + pd.to_timedelta(STEPS**2, "D"),
        pd.date_range("2020", periods=16, freq="MS")
        .delete(15)
        .append(pd.to_datetime(["2020-06-17"])),
    ],
)
def test_an_ambiguous_time_is_refused(data, times):
    with pytest.raises(nb.DataError, match="time"):
        sample(data.head(len(STEPS))).times(times)


def test_a_functional_finds_an_index_level_as_a_column(data):
    later = nb.Functional(lambda d, h: h(d.assign(year=d["year"] + 1)) - h(d))
    formula = "y ~ I((year - 2000)**2) + [x ~ z]"
    res = fit(formula, data.set_index(["firm", "year"]), targets=[later])
    assert_same(res, fit(formula, data, targets=[nb.Shift("year", 1)]))
