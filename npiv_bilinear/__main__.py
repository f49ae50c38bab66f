"""The demo, ``python -m npiv_bilinear``: a linear and a nonparametric analysis of real data."""

import warnings

from . import NPIV, NPIVWarning, datasets


def main() -> None:
    # The summaries say in words what the warnings would.
    warnings.simplefilter("ignore", NPIVWarning)
    for title, name, formula in (
        (
            "Card: the return to schooling",
            "card",
            "lwage ~ exper + black + [educ ~ nearc2 + nearc4]",
        ),
        (
            "Engel: the budget share of food",
            "expendshares",
            "sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]",
        ),
    ):
        results = NPIV.from_formula(formula, datasets.load(name)).fit()
        print(f"{title}\n{formula}\n\n{results.summary()}\n")


if __name__ == "__main__":
    main()
