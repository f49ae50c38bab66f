# %% [markdown]
# # 7. What instruments cannot reach
#
# In the last lesson some features of the curve were hard to see. Others cannot be seen at all,
# however large the sample. This lesson shows two very different curves that fit the same data
# equally well, and asks what an estimate and its interval can mean in that case.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
warnings.simplefilter("ignore", nb.PartialReachWarning)  # The summary says it too.

# %% [markdown]
# ## Two equations cannot fix a curve
#
# Let $z$ be the toss of a coin, 0 or 1. Let $v$ and $e$ be standard normal, and let
#
# $$x = z - 1/2 + v,$$
#
# $$y = h(x) + (v + e)/2.$$
#
# The true curve has diminishing returns: $h(x) = x - (x^2 - 1.25)/4$.
#
# All that IV knows about the curve is that $y - h(x)$ has mean zero at each value of $z$. A binary
# instrument has two values, so that is two equations. They are enough for the two coefficients of a
# line, and no more. In the field's terms, **completeness** fails.
#
# In this design, the mean of $x^2$ is 1.25 in both groups. So we can add any multiple of
# $x^2 - 1.25$ to the curve, and both equations still hold. In particular, the *rival* curve
# $x + (x^2 - 1.25)/4$, which has increasing returns, satisfies them as well as the truth does.


# %%
def truth(x):
    return x - (x**2 - 1.25) / 4


def rival(x):
    return x + (x**2 - 1.25) / 4


def draw(n, seed):
    rng = np.random.default_rng(seed)
    z, (v, e) = rng.integers(2, size=n), rng.normal(size=(2, n))
    x = z - 0.5 + v
    return pd.DataFrame({"y": truth(x) + (v + e) / 2, "x": x, "z": z})


large = draw(200_000, seed=0)
fitted = large.assign(truth=truth(large["x"]), rival=rival(large["x"]))
means = fitted.groupby("z")[["y", "truth", "rival"]].mean()
print(means.round(2))

# %% alt="The true curve bends down and the rival bends up, yet both have the same means in the two groups"
grid = np.linspace(-3, 3, 121)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), width_ratios=[3, 2])
left.plot(grid, truth(grid), linewidth=3, label="truth")
left.plot(grid, rival(grid), "--", linewidth=3, label="rival")
left.set(xlabel="x", ylabel="h(x)", title="Two curves")
left.legend(frameon=False)
means.plot.bar(ax=right, color=["C2", "C0", "C1"], rot=0)
right.axhline(0, color="k", linewidth=0.5)
right.set(ylabel="mean in the group", title="What the instrument sees")
right.legend(frameon=False)
plt.show()

# %% [markdown]
# You may object that a scatter plot of $y$ against $x$ would bend downward, like the truth. It
# would. But a believer in the rival can reply that the *error* bends downward, since $x$ is
# endogenous. Her error is $y$ less her curve. It has mean zero in both groups, as ours does, and
# her model produces exactly the same data.
#
# ## What the estimate means
#
# Suppose that we want the average slope among people with $x > 0$. It is 0.55 for the true curve,
# and 1.45 for the rival. The data cannot choose, so this target is not *identified*.
#
# The package still returns a number. Of all the curves that fit, it takes the one with the least
# mean square, which counts whatever the instrument cannot see as zero. The target's value at that
# curve is the estimand $\Psi$. As in lesson 3 it differs from the structural value, but for a new
# reason. There no line fitted all the instruments, and here too many curves do.
#
# In this design the smallest curve is a multiple of $\tanh(x/2)$, which is the shape of the best
# prediction of $z$ from $x$. So we can compute all three numbers from the large sample.

# %%
upper = large.loc[large["x"] > 0, "x"]
group_gap = np.tanh(large["x"] / 2).groupby(large["z"]).mean().diff().iloc[1]
values = {
    "estimand": np.mean(0.5 / np.cosh(upper / 2) ** 2) / group_gap,
    "truth": np.mean(1 - upper / 2),
    "rival": np.mean(1 + upper / 2),
}
print(pd.Series(values).round(2).to_string(), end="\n\n")


def fit(data):
    targets = {"upper slope": nb.AverageDerivative("x", where=data["x"] > 0)}
    return nb.NPIV.from_formula("y ~ [spline(x) ~ z]", data, targets=targets).fit()


res = fit(draw(2000, seed=1))
print(res.summary())

# %% [markdown]
# The row is marked *partial*. Its **reach** is the share of the target that the instrument can
# speak to, *among the curves that the sieve can draw*. It would be 1 if the target were identified
# among them. Unlike validity, reach can be estimated, because it does not depend on the outcome.
# But it belongs to the sieve as much as to the target.

# %%
sample = draw(2000, seed=1)
target = [nb.AverageDerivative("x", where=sample["x"] > 0)]
reach = {}
for size in (3, 5, 8, 16):
    model = nb.NPIV.from_formula(
        f"y ~ [spline(x, df={size}) ~ z]", sample, targets=target
    )
    reach[size] = model.fit().diagnostics.reach.iloc[0]
print(pd.Series(reach).rename_axis("columns").round(2).to_string())

# %% [markdown]
# It falls from 0.38 to 0.07 as the spline grows, although the data and the question are the same.
# The target depends on the height of the curve at exactly $x = 0$, and a larger spline can draw a
# sharper spike there, which the instrument cannot see. So read a reach below 1 as a warning, and
# compare reaches only within one sieve.
#
# ## Three intervals, for three claims
#
# - The **Wald interval**, `conf_int(method="wald")`, counts sampling noise alone. It is the
#   interval of Shen and others (2026), and it is for the estimand.
# - The **default interval**, `conf_int()`, aims at the structural value, so it needs an assumption.
#   It assumes that where the instrument cannot see, the curve bends in the same direction as the
#   regression of $y$ on $x$, and by between 0 and 1.5 times as much. (It allows more when
#   IV exceeds OLS, as it does when $x$ is measured with error.) Where the instrument can show no
#   bend at all, as here, it adds a margin for a moderate bend that the regression hides.
# - The **sensitivity interval**, `sensitivity(bound)`, takes your assumption instead. You give a
#   bound on the root mean square of the unseen part of the curve, and it allows for the worst case.
#   That case is sought among the curves that the spline can draw. For both of our curves, the root
#   mean square is a little under 0.5.
#
# We count how often each interval covers each of the three numbers, and draw the first 25 samples.

# %%
rows = []
for seed in range(150):
    one = fit(draw(2000, seed))
    rows.append(["Wald", *one.conf_int(method="wald").iloc[0]])
    rows.append(["default", *one.conf_int().iloc[0]])
    rows.append(["sensitivity", *one.sensitivity(0.5)[["lower", "upper"]].iloc[0]])
ends = pd.DataFrame(rows, columns=["interval", "lower", "upper"]).set_index("interval")
holds = pd.DataFrame(
    {k: (ends["lower"] <= v) & (v <= ends["upper"]) for k, v in values.items()}
)
coverage = holds.groupby("interval", sort=False).mean()
print(coverage.round(2))

# %% alt="Wald intervals cover only the estimand. The default and sensitivity intervals also cover the truth and the rival"
styles = {"estimand": "k:", "truth": "C0-", "rival": "C1--"}
figure, axes = plt.subplots(1, 3, figsize=(11, 4.5), sharey=True)
for ax, name in zip(axes, coverage.index, strict=True):
    first = ends.loc[name].head(25)
    ax.vlines(range(1, 26), first["lower"], first["upper"], color="C3")
    for label, value in values.items():
        ax.plot([0, 26], [value, value], styles[label], label=label)
    ax.set(title=name, xlabel="sample")
axes[0].set_ylabel("average slope where x > 0")
figure.legend(*ax.get_legend_handles_labels(), loc="outside right", frameon=False)
plt.show()

# %% [markdown]
# The Wald interval covers the estimand about 95% of the time, and it almost never covers the
# structural value. The default interval nearly always covers the structural value, and the rival's
# too. So does the sensitivity interval, and both pay for that in width.
#
# But a rival with three times the bend also produces the same data. Its slope is 2.34, and both
# intervals would almost always miss it. Their assumptions are doing the work, and with a binary
# instrument nothing can check those assumptions.
#
# So when a target is partial, say which assumption your interval rests on. Better still, find an
# instrument that takes more values, or ask a question that your instrument can answer.
#
# ## Exercises
#
# 1. Change the target to the average slope over everyone. What happens to its reach, and why?
# 2. Replace the coin by an instrument that takes the values −1, 0 and 1 with equal chances, and let
#    $x = z + v$. Can the data now tell the truth from the rival?
# 3. In Card's data, replace the log wage by exactly 0.1 times the years of schooling, with no
#    error. Estimate the average slope of `spline(educ)` with the instrument `nearc4`. Is it 0.1?
#    Then try `fit(baseline="linear")`.
#
# ## Solutions
#
# ### 1. An easier question

# %%
overall = nb.NPIV.from_formula("y ~ [spline(x) ~ z]", draw(2000, seed=1)).fit()
print(overall.to_frame()[["estimate", "lower", "upper", "reach"]].round(2))

# %% [markdown]
# The reach is now nearly 1. The coin moves everyone's $x$ by the same amount, so the weights of
# lesson 4 are close to the density of $x$, and those are the weights that this target asks for. The
# truth and the rival both have an average slope of 1. A curve can be far from identified while some
# average of it is nearly so.
#
# ### 2. A third value

# %%
rng = np.random.default_rng(0)
z, (v, e) = rng.integers(-1, 2, size=20_000), rng.normal(size=(2, 20_000))
three = pd.DataFrame({"y": truth(z + v) + (v + e) / 2, "x": z + v, "z": z})
quadratic = nb.NPIV.from_formula("y ~ [x + I(x**2) ~ C(z)]", three).fit()
print(quadratic.to_frame().loc[["I(x ** 2)"], ["estimate", "lower", "upper"]].round(2))

# %% [markdown]
# They can. The mean of $x^2$ is now 1 in the middle group and 2 in the others, so the instrument
# moves the square. Its coefficient is estimated near the true −0.25, and far from the rival's 0.25.
# Three equations still cannot fix a whole curve, so other rivals remain.
#
# ### 3. No noise, and still no answer

# %%
card = nb.datasets.load("card")
card["lwage"] = 0.1 * card["educ"]
exact = nb.NPIV.from_formula("lwage ~ [spline(educ) ~ nearc4]", card)
smallest, completed = exact.fit(), exact.fit(baseline="linear")
print(f"the estimate             {smallest.params.iloc[0]:.3f}")
print(f"with the linear baseline {completed.params.iloc[0]:.3f}")

# %% [markdown]
# The estimate is 0.115, although the outcome has no error at all. The straight line fits the
# instrument, but it is not the smallest curve that does. With `baseline="linear"` the unseen part
# is taken from linear IV, in place of zero, and a straight truth comes back exactly. The summary
# calls this the *linear completion*. It is one more assumption, and in the lesson's example it
# would give about 1, which is right for neither curve.
