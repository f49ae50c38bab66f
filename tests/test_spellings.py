"""Targets and first stages are found under any spelling of their names."""

from literal import fit
from pandas.testing import assert_frame_equal, assert_series_equal
from pytest import approx

import npiv_bilinear as nb

FORMULA = "y ~ [x + I(x**2) + x:a ~ z + I(z**2) + z:a]"


def test_a_name_as_it_was_typed(data):
    res = fit(FORMULA, data)
    for typed, name in (("I(x**2)", "I(x ** 2)"), ("a:x", "x:a")):
        assert fit(FORMULA, data, targets=[nb.Coefficient(typed)]).params.iloc[0] == approx(
            res.params[name]
        )
        assert res._place_of(typed) == res.params.index.get_loc(name)
        assert_series_equal(res.first_stage(typed).params, res.first_stage(name).params)
        assert_frame_equal(*map(res.diagnostics.first_stage_table, (typed, name)))
