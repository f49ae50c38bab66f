"""Each call on the page for people from other packages gives that package's figures."""

import re
from pathlib import Path

import pytest
from pytest import approx

import npiv_bilinear as nb

pytestmark = pytest.mark.filterwarnings("ignore::npiv_bilinear.NPIVWarning")
PAGE = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text("utf-8")
FITS = re.findall(r"\| `(model\(.*)` \| (\S+) \| (\S+) \|$", PAGE, re.MULTILINE)
TESTS = re.findall(r"\| `(res\..*)` \| ([\d.]+) \|$", PAGE, re.MULTILINE)
# The page has six digits, and Stata read the data in single precision.
DIGITS = 1e-5


@pytest.fixture(scope="module")
def names():
    found = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], found)
    return found


def test_every_row_with_a_figure_is_read():
    assert len(FITS) + len(TESTS) == len(re.findall(r"\d \|$", PAGE, re.MULTILINE)) > 20


@pytest.mark.parametrize(("call", "estimate", "error"), FITS)
def test_fits(names, call, estimate, error):
    res = eval(call, names)
    assert [res.params["educ"], res.bse["educ"]] == approx([float(estimate), float(error)], DIGITS)


@pytest.mark.parametrize(("call", "statistic"), TESTS)
def test_statistics(names, call, statistic):
    res = names["model"](weights="weight").fit(cov_type="HC0")
    assert eval(call, {"res": res}).statistic == approx(float(statistic), DIGITS)


def test_newey_west_against_pyfixest():
    model = nb.NPIV.from_formula(
        "ltotqty ~ mon + [lavgprc ~ wave2 + wave3]", nb.datasets.load("fish97")
    )
    options = {"maxlags": 2, "time": "t", "use_correction": True}
    res = model.fit(cov_type="HAC", cov_kwds=options, assume_solvable="both")
    assert res.bse["lavgprc"] == approx(0.3621864375, 1e-8)
