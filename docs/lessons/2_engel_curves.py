# %% [markdown]
# # 2. Linear against nonparametric IV
#
# An Engel curve relates a good's share of the budget to total spending. Households choose both,
# so spending is endogenous, and income is the usual instrument. Linear IV assumes a straight line.
# Nonparametric IV replaces the regressor and the instrument by splines.

# %%
import matplotlib.pyplot as plt

import npiv_bilinear as nb

engel = nb.datasets.load("expendshares")
linear = nb.NPIV.from_formula("sfood ~ kids + [ltotexpend ~ lincome]", engel).fit()
model = nb.NPIV.from_formula("sfood ~ kids + [spline(ltotexpend) ~ spline(lincome)]", engel)
curved = model.fit()
print(
    nb.summary_table(
        {"linear": linear, "spline": curved}, targets=["ltotexpend", "slope(ltotexpend)"]
    )
)

# %% [markdown]
# A curve has no single coefficient, so the spline model reports its average slope. That is
# estimated nearly as precisely as the line's. Averages are easy; the curve itself is not.
#
# ## The curve
#
# `select_sieve` picks a spline size that suits the whole curve. The light band holds all of the
# curve at once with 95% confidence; the dark one holds one point at a time.

# %%
_, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, share in zip(axes, ("sfood", "sfuel", "sother"), strict=True):
    formula = f"{share} ~ kids + [spline(ltotexpend) ~ spline(lincome)]"
    chosen = nb.NPIV.from_formula(formula, engel).select_sieve()
    chosen.plot_curve(ax=ax)
    print(f"{share}: {chosen.selection.size} columns; linearity {chosen.diagnostics.linearity}")
plt.show()

# %% [markdown]
# The test of linearity asks whether the spline says more than the line.
#
# ## What a line estimates when the truth is a curve
#
# Linear IV is a weighted average of the curve's slopes. The instrument picks the weights, and they
# need not match the population. The spline's average slope aims at the density itself.

# %%
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
linear.plot_implied_weights(ax=axes[0]).set_title("linear IV")
curved.plot_implied_weights(ax=axes[1]).set_title("average slope of the spline")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Estimate the change in the food share if everyone spent 20% more, with
#    `nb.Shift("ltotexpend", 0.18)`, under both models. On how many rows does it extrapolate?
# 2. Estimate the average slope in each half of the income distribution, with `by=`. Why does the
#    package refuse to do that for the linear model?
