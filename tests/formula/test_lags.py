"""Lags against a merge on the unit and the period."""

import pickle

import numpy as np
import pandas as pd
import pytest
from literal import assert_same, fit

import npiv_bilinear as nb


@pytest.fixture
def panel(data):
    """Shuffled, with absent periods, missing values and labels that repeat."""
    data = data.assign(
        unit=data.index // 10, period=data.index % 10, w=data.w.mask(data.index % 17 == 0)
    )
    return data[data.index % 7 != 3].sample(frac=1, random_state=0).set_index("g", drop=False)


def merged(data, name, periods, by=("unit",)):
    earlier = data[[*by, name]].assign(period=data.period + periods)
    return data[[*by, "period"]].merge(earlier, how="left", on=[*by, "period"])[name].array


def with_control(term, data, **options):
    return fit(f"y ~ {term} + [x ~ z]", data, **options)


@pytest.mark.parametrize("periods", [1, 3, -1, 0])
@pytest.mark.parametrize("name", ["w", "g", "s", "y"])
def test_lags_and_leads(panel, name, periods):
    if (name, periods) == ("y", 0):
        with pytest.raises(nb.FormulaError, match="also on the right"):
            with_control("lag(y, 0, time=period, by=unit)", panel)
        return
    later = (panel.period > 4).to_numpy()
    res = with_control(f"lag({name}, {periods}, time=period, by=unit)", panel, subset=later)
    right = with_control("v", panel.assign(v=merged(panel, name, periods)), subset=later)
    assert_same(res, right)
    assert_same(pickle.loads(pickle.dumps(res)).model.fit(), right)


@pytest.mark.parametrize(
    "calendar",
    [
        1960 + np.arange(10) / 4,
        pd.date_range("2020", periods=10, freq="MS"),
        pd.period_range("2020", periods=10, freq="Q"),
    ],
)
def test_every_kind_of_time_and_unit(panel, calendar):
    right = with_control("v", panel.assign(v=merged(panel, "w", 1)))
    panel = panel.assign(when=calendar[panel.period], long=panel.unit + 2**60)
    panel = panel.assign(state=panel.unit // 8, town=[f"t{unit % 8}" for unit in panel.unit])
    for options in ("when, long", "time='when', by='state:town'", "by=[state, town], time=when"):
        assert_same(with_control(f"lag(w, 1, {options})", panel), right)
    assert_same(
        with_control("lag(w, time=when, by=unit)", panel.set_index(["unit", "when"])), right
    )
    if not isinstance(calendar, np.ndarray):
        assert_same(with_control("lag(w, by=unit)", panel.set_index("when")), right)


def test_a_list_gives_a_term_for_each_lag(panel):
    res = fit("y ~ lag(w, [0, 1], period, unit):a + [x ~ lag(x, range(1, 3), period, unit)]", panel)
    lagged = panel.assign(
        v=merged(panel, "w", 1), x1=merged(panel, "x", 1), x2=merged(panel, "x", 2)
    )
    assert_same(res, fit("y ~ w:a + v:a + [x ~ x1 + x2]", lagged))
    assert "lag(w, 1, time=period, by=unit):a" in res.params


def test_gaps_pass_through(panel):
    lagged = panel.assign(v=merged(panel, "w", 1))
    assert_same(
        with_control("lag(w > 0, 1, period, unit)", panel), with_control("I(v > 0)", lagged)
    )
    assert_same(
        with_control("I(w - lag(w, 1, period, unit))", panel), with_control("I(w - v)", lagged)
    )
    for name in ("unit", "period"):
        holed = panel.assign(**{name: panel[name].mask(panel.s == 0)})
        kept = panel[panel.s > 0]
        right = with_control("v", kept.assign(v=merged(kept, "w", 1)))
        assert_same(with_control("lag(w, 1, period, unit)", holed), right)


def test_the_callers_own_lag_comes_first(panel):
    right = with_control("v", panel.assign(v=merged(panel, "w", 2)))
    lag = 2
    built = nb.NPIV.from_formula("y ~ lag(w, lag, period, unit) + [x ~ z]", panel)
    assert_same(built.fit(), right)
    lag = np.square  # noqa: F841 (the formula names it)
    built = nb.NPIV.from_formula("y ~ lag(w) + [x ~ z]", panel)
    assert_same(built.fit(), with_control("I(w**2)", panel))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("lag(w, 1, time=period)", "by="),
        ("lag(w, 1, by=unit)", "time="),
        ("lag(w, 1, time=2 * period, by=unit)", "1 apart"),
        ("lag(w, 0.5, period, unit)", "whole number"),
        ("lag(w, 1, period, group=unit)", "Write lag"),
        ("np.exp(lag(w, [1, 2], period, unit))", "inside"),
        ("lag(np.log(w), 1, period, unit)", "undefined"),
    ],
)
def test_what_is_refused(panel, term, cause):
    with pytest.raises(nb.NPIVError, match=cause):
        with_control(term, panel)


def test_one_lag_in_two_spellings_cannot_instrument_itself(panel):
    with pytest.raises(nb.FormulaError, match="as in OLS"):
        fit("y ~ [lag(x, 1, period, unit) ~ lag(x, by='unit', time=period)]", panel)


@pytest.mark.parametrize("score", ["(v - v.mean()) / v.std()", "v.rank() / v.var()"])
def test_a_group_of_one_does_not_make_a_score_a_lag(data, score):
    data.loc[0, "firm"], keep = 999, data.index < 300
    term = f"w.groupby(firm).transform(lambda v: {score})"
    kept = data[keep]
    right = with_control("v", kept.assign(v=eval(term, dict(kept))))
    assert_same(with_control(term, data, subset=keep), right)
