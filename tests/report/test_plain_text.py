"""Plain text is ASCII, and a table outlives a statistic that one fit lacks."""

import numpy as np
from conftest import draw
from literal import LINEAR, SIEVE, fit

import npiv_bilinear as nb
from npiv_bilinear.report.footer import STATISTICS


def test_plain_text_is_ascii(data):
    weak, several = fit("y ~ [x ~ a]", data), fit("y ~ [x ~ C(year)]", data)
    fits = [weak, several, fit(LINEAR, data).ols(), fit(SIEVE, data)]
    table = nb.summary_table(fits, statistics=list(STATISTICS), stars=True)
    for summary in (table, *(res.summary() for res in fits)):
        assert (summary.as_text() + summary.as_csv()).isascii()
    assert "! A weak first stage" in table.as_text() and "Partial R^2" in table.as_text()
    assert "Partial R&#178;" in table.as_html() and r"\dagger" in table.as_latex()
    assert "m² †" in nb.summary_table(weak, labels={"x": "m² †"}).as_text()


def test_one_undefined_statistic_leaves_the_table():
    data = draw(3000).assign(judge=np.arange(3000) % 600)
    fits = [fit(f"y ~ [x ~ {instrument}]", data) for instrument in ("C(judge)", "z")]
    rows = nb.summary_table(fits, statistics=list(STATISTICS)).tables[0].data
    assert [
        "Endogeneity, p-value",
        "undefined",
        f"{fits[1].diagnostics.endogeneity.pvalue:.3f}",
    ] in rows
