"""What `plot_curve` draws."""

import numpy as np
import pytest
from literal import SIEVE, fit
from numpy.testing import assert_allclose

import npiv_bilinear as nb

GROUPED = "y ~ w + g + [spline(x, df=2) + spline(x, df=2):g ~ spline(z, df=3) + spline(z, df=3):g]"


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_readmes_model_has_a_band():
    engel = nb.datasets.load("expendshares")
    res = fit("sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]", engel)
    ax, table = res.plot_curve(), res.curve("ltotexpend")
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([drawn.min(), drawn.max()], [table.band_lower.min(), table.band_upper.max()])
    assert not ax.get_title() and np.ptp(drawn) < np.ptp(ax.get_ylim()) < 0.5


def test_a_second_curve_clears_what_suits_one_alone(data):
    model = nb.NPIV.from_formula(SIEVE, data)
    ax = model.fit().plot_curve()
    assert legend(ax) == ["95% uniform band", "95% pointwise", "Sieve IV", "linear IV", "OLS"]
    model.select_sieve(shape="increasing").plot_curve(ax=ax)
    assert legend(ax) == ["95% uniform band", "Sieve IV", "Sieve IV, increasing"]
    assert len(ax.collections) == len({line.get_color() for line in ax.lines}) == 2


def test_each_group_has_its_curve_and_its_rows(data):
    res = fit(GROUPED, data)
    ax = res.plot_curve(by="g", data=True)
    assert legend(ax)[1:] == ["g = a", "g = b", "g = c"]
    for group, line, dots in zip("abc", ax.lines, ax.collections[1::2], strict=True):
        table = res.curve("x", at={"g": group})
        assert_allclose(line.get_ydata(), table["estimate"])
        rows = data[(data.g == group) & data.x.between(*table.index[[0, -1]])]
        moved = res.predict(rows.assign(w=data.w.mean())) - res.predict(rows)
        assert_allclose(dots.get_offsets(), np.c_[rows.x, rows.y + moved], atol=1e-3)
    assert legend(res.plot_curve(by="g", against={"g": "a"}))[1:] == [
        "g = b against g = a",
        "g = c against g = a",
    ]
    with pytest.raises(nb.OptionError, match="neither derivative"):
        res.plot_curve(data=True, derivative=True)
