# %% [markdown]
# # 4. A line averages slopes
#
# So far we have fitted straight lines. Few economic relations are straight: the tenth year of
# school need not be worth as much as the sixteenth. This lesson shows what linear IV estimates when
# the truth is a curve. It is a weighted average of the curve's slopes, and the instrument chooses
# the weights.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True

# %% [markdown]
# ## The weights
#
# Suppose that $y = h(x) + u$ for some curve $h$, and that $z$ is a valid instrument. Linear IV
# still estimates a ratio of covariances, and the error still drops out of it:
#
# $$\beta = \frac{\mathrm{Cov}(z, h(x))}{\mathrm{Cov}(z, x)}.$$
#
# The height of a curve at $x$ is a constant plus the sum of its slopes $h'(t)$ at all the points
# $t$ below $x$. Write $1(x > t)$ for the dummy that is 1 when $x$ exceeds $t$. Putting that sum
# into the numerator gives
#
# $$\beta = \int w(t)\,h'(t)\,dt,$$
#
# $$w(t) = \frac{\mathrm{Cov}(z, 1(x > t))}{\mathrm{Cov}(z, x)}.$$
#
# The weight $w(t)$ is large where the instrument pushes many people past $t$, and zero where it
# pushes nobody. The weights integrate to 1. They do not involve $y$, so we can estimate them
# without knowing anything about the curve. The package calls them the *implied weights*.
#
# ## One curve, two instruments, two answers
#
# Let $v$ be uniform between 0 and 4, let $e$ be standard normal, and let `low` and `high` be two
# tosses of a coin, each 0 or 1. The first raises small values of $x$, as a school-leaving law does.
# The second raises large ones, as a graduate scholarship does:
#
# $$x = v + \mathrm{low} \cdot 1(v < 1) + \mathrm{high} \cdot 1(v > 3),$$
#
# $$y = h(x) + (v - 2 + e)/4.$$
#
# The curve is $h(x) = 2x - x^2/5$. Its slope, $2 - 2x/5$, falls from 2 to 0 as $x$ goes from 0
# to 5.


# %%
def draw(n, seed):
    rng = np.random.default_rng(seed)
    v, (low, high) = rng.uniform(0, 4, n), rng.integers(2, size=(2, n))
    x = v + low * (v < 1) + high * (v > 3)
    y = 2 * x - x**2 / 5 + (v - 2 + rng.normal(size=n)) / 4
    return pd.DataFrame({"y": y, "x": x, "low": low, "high": high})


data = draw(500_000, seed=0)
lines = {z: nb.NPIV.from_formula(f"y ~ [x ~ {z}]", data).fit() for z in ("low", "high")}

# %% alt="The two instruments put their weights near 1 and near 4, where the true slope is 1.6 and 0.4"
_, (top, bottom) = plt.subplots(2, 1, figsize=(8, 6.5), sharex=True)
bottom.plot([0, 5], [2, 0], "k", label="the true slope")
for colour, (z, res) in zip(("C0", "C1"), lines.items(), strict=True):
    weight, slope = res.implied_weights("x")["weight"], res.params["x"]
    top.fill_between(weight.index, weight, color=colour, alpha=0.6, label=z)
    bottom.axhline(slope, color=colour, ls="--", label=f"IV with {z}: {slope:.2f}")
top.set_ylabel("weight on the slope")
top.legend(title="instrument", frameon=False, loc="upper center")
bottom.set(xlabel="x", ylabel="slope")
bottom.legend(frameon=False, loc="center left", bbox_to_anchor=(0, 0.42))
plt.show()

# %% [markdown]
# The weights of `low` centre on $x = 1$, where the slope is 1.6. Those of `high` centre on $x = 4$,
# where it is 0.4. Both instruments are valid and everyone has the same curve, yet one estimate is
# four times the other. Neither is the **average slope** in the population, $E[h'(x)]$, which is
# 1.1. That average weights each slope by the density of $x$.
#
# ## An Engel curve
#
# An *Engel curve* relates the share of a household's budget that goes on one good to its total
# spending. We have 1,519 British households, and the good is fuel. Households choose their total
# and its division together, so log spending (`ltotexpend`) is endogenous. The usual instrument is
# log income (`lincome`), on the argument that income affects the division only through the total.
#
# We fit a line, and also a flexible curve. Writing `spline(...)` in the formula asks for the curve.
# The next lesson explains how it is estimated, and for now we only use its slopes.

# %%
engel = nb.datasets.load("expendshares")
line = nb.NPIV.from_formula("sfuel ~ kids + [ltotexpend ~ lincome]", engel).fit()
splines = "kids + [spline(ltotexpend) ~ spline(lincome)]"
curve = nb.NPIV.from_formula(f"sfuel ~ {splines}", engel).fit()
print(f"the line's slope          {line.params['ltotexpend']:.3f}")
print(f"the curve's average slope {curve.params['slope(ltotexpend)']:.3f}")
print(f"the test of linearity     {curve.diagnostics.linearity}")

# %% alt="Linear IV's weights lie to the right of the density, and the curve's slope is steep only at low spending"
_, (top, bottom) = plt.subplots(2, 1, figsize=(10, 6.5), sharex=True)
line.plot_implied_weights(ax=top).set(xlabel="", title="The weights of linear IV")
curve.plot_curve(derivative=True, label="the curve's slope", ax=bottom)
for ax in (top, bottom):
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
bottom.set(xlabel="log spending", ylabel="slope of the fuel share", xlim=(3.7, 5.4))
plt.show()

# %% [markdown]
# The lower panel covers the middle 90% of households. The estimated share of fuel falls steeply
# among those who spend little, as one expects of a necessity, and then stops falling. The shading
# shows that the slope at any one point is very uncertain. Even so, the test of linearity firmly
# rejects a slope that is the same everywhere.
#
# The upper panel shows that the line's weights lie a little to the right of the density. The line
# gives too little weight to the poorer households, where the share falls, and too much to the
# richer ones, where it does not. Its slope is −0.027, while the curve's average slope is −0.052.
#
# We can check the formula. Spending is recorded in round amounts, so the integral is a sum over the
# steps between them, of the weight times the rise of the curve.

# %%
amounts = np.unique(engel["ltotexpend"])
step_weights = line.implied_weights("ltotexpend", grid=amounts[:-1])["weight"]
rises = np.diff(curve.predict({"ltotexpend": amounts, "kids": np.ones(len(amounts))}))
rebuilt = step_weights @ rises
print(f"the weighted sum of the curve's slopes {rebuilt:.3f}")

# %% [markdown]
# That is −0.025, close to the line's slope. It is not exact because the curve is itself an
# estimate. So the line is not wrong, but it answers a question that the instrument chose. To learn
# what a small rise in everyone's spending would do, we need the average slope, and to learn what it
# would do for the poor we need the curve.
#
# ## Exercises
#
# 1. Repeat the comparison for food (`sfood`). The weights are the same as for fuel. Why, and why do
#    the line and the curve now agree?
# 2. Estimate the average slope for fuel among households below and above the median of spending.
#    A number that we want from a curve is called a *target*. Pass
#    `nb.AverageDerivative("ltotexpend", where=...)` among the model's `targets`.
# 3. Can the weights be negative? In the simulation, take `2 * low - high` as the one instrument.
#    Work out what IV will estimate before you run it.
#
# ## Solutions
#
# ### 1. Food

# %%
food_line = nb.NPIV.from_formula("sfood ~ kids + [ltotexpend ~ lincome]", engel).fit()
food = nb.NPIV.from_formula(f"sfood ~ {splines}", engel).fit()
print(f"the line's slope          {food_line.params['ltotexpend']:.3f}")
print(f"the curve's average slope {food.params['slope(ltotexpend)']:.3f}")
print(f"the test of linearity     {food.diagnostics.linearity}")

# %% [markdown]
# The weights depend on the regressor, the instrument and the controls, and we changed only the
# outcome. The line gives −0.141 and the curve −0.149. The test finds no bend in the curve for food,
# and if the slope is the same everywhere, every average of it is the same.
#
# ### 2. The poorer and the richer half

# %%
poorer = engel["ltotexpend"] <= engel["ltotexpend"].median()
targets = {
    "poorer": nb.AverageDerivative("ltotexpend", where=poorer),
    "richer": nb.AverageDerivative("ltotexpend", where=~poorer),
}
with warnings.catch_warnings(action="ignore", category=nb.PartialReachWarning):
    halves = nb.NPIV.from_formula(curve.model.formula, engel, targets=targets).fit()
print(halves.to_frame()[["estimate", "lower", "upper", "partial"]].round(3))

# %% [markdown]
# The poorer half has a slope of −0.15, which is over five times the line's. The richer half's is
# positive, although its interval comes close to zero. The line describes neither half. Both rows
# are marked *partial*, because the instrument says less about a half than about the whole. Lesson 7
# explains that mark.
#
# ### 3. Negative weights
#
# The two coins have equal first stages, and the new instrument counts the first twice and the
# second minus once. So IV estimates $(2 \times 1.6 - 0.4)/(2 - 1) = 2.8$.

# %%
mixed = nb.NPIV.from_formula("y ~ [x ~ I(2 * low - high)]", data).fit()
print(f"{mixed.params['x']:.1f}")

# %% alt="Implied weights that are positive near 1 and negative near 4"
_, ax = plt.subplots(figsize=(8, 4.5))
mixed.plot_implied_weights(ax=ax)
plt.show()

# %% [markdown]
# The sample agrees, up to its noise. The true slope is never above 2, so this "average" is outside
# the range of the things averaged. The instrument is valid, but it pushes some people up and others
# down. Without controls, a randomly assigned instrument has no negative weights if it moves
# everyone in the same direction. That condition is called *monotonicity*.
