# %% [markdown]
# # 3. 2SLS is a compromise
#
# One instrument gives one ratio. Several instruments give several ratios, and they need not agree,
# even in an infinite sample. This lesson shows that two-stage least squares (2SLS) then estimates a
# least-squares compromise between them, and that the textbook standard error is wrong for that
# compromise.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import norm

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True

# %% [markdown]
# ## Valid instruments can disagree
#
# A lottery gives each person one of four vouchers for a training course, $z = 0, 1, 2, 3$. People
# differ in their reluctance $r$, which is uniform between 0 and 1. A person takes the course
# ($x = 1$) if $r < p_z$, where the four thresholds $p_z$ are 0.2, 0.3, 0.5 and 0.6. The outcome is
#
# $$y = \beta(r)\,x + r + e/2,$$
#
# where $e$ is standard normal. The effect $\beta(r)$ differs between people, and we make the
# differences extreme so that they are easy to see.
#
# | reluctance $r$ | takes the course | effect |
# | --- | --- | --- |
# | below 0.2 | always | 0 |
# | 0.2 to 0.3 | with voucher 1 or better | 12 |
# | 0.3 to 0.5 | with voucher 2 or better | −12 |
# | 0.5 to 0.6 | with voucher 3 | 12 |
# | above 0.6 | never | 0 |
#
# The lottery is random and acts only through the course, so it is a valid instrument. Compare two
# neighbouring vouchers. The only people who behave differently are those whose $r$ is between the
# two thresholds, and they are called the **compliers**. The first stage is their share, and the
# reduced form is their share times their mean effect. So the ratio of lesson 1 is the compliers'
# mean effect, which is called a *local average treatment effect*.

# %%
sample = nb.datasets.simulate("several_lates", n=1_000_000)
means = sample.data.groupby("z")[["x", "y"]].mean()
steps = means.diff().dropna()
ratios = steps["y"] / steps["x"]
print(steps.assign(ratio=ratios).round(2))

# %% [markdown]
# The three ratios are near 12, −12 and 12. Each is right, for its own compliers.
#
# ## What 2SLS does with them
#
# With a dummy for each voucher as instruments, the first stage replaces each person's $x$ by the
# mean $X_z$ of that person's group. Let $Y_z$ be the group's mean outcome. The second stage fits a
# line to the four points $(X_z, Y_z)$, each weighted by its number of people $n_z$. So 2SLS
# minimizes
#
# $$\sum_z n_z\,(Y_z - \alpha - \beta\,X_z)^2.$$
#
# The textbook assumes that the points would lie on one line in an infinite sample. Here they do
# not, and 2SLS settles for the closest line. Its slope is a weighted average of the three ratios.
# The weight of the step from voucher $j - 1$ to voucher $j$ is proportional to its share of
# compliers, times the covariance of $X_z$ with the dummy for $z \geq j$.

# %%
res = sample.fit()
estimate = res.params.iloc[0]

z = sample.data["z"]
fitted = z.map(means["x"])
weights = steps["x"] * [fitted.cov(z >= j) for j in steps.index]
weights /= weights.sum()
print(f"2SLS {estimate:.3f}; the weighted average of the ratios {weights @ ratios:.3f}")

# %% alt="The four vouchers' means zigzag about the 2SLS line, and the three ratios are 12, -12 and 12"
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5))
left.plot(means["x"], means["y"], "o-", markersize=10)
left.plot(means["x"], res.predict(means), "--")
left.legend(["the four vouchers", "2SLS"], frameon=False)
left.set(xlabel="share on the course", ylabel="mean outcome", title="No line fits")
bars = right.bar(["0 to 1", "1 to 2", "2 to 3"], ratios, width=1.5 * weights)
right.bar_label(bars, [f"weight {weight:.1f}" for weight in weights], padding=3)
right.axhline(estimate, color="C1", linestyle="--")
right.axhline(0, color="k", linewidth=0.5)
right.margins(0.12)
right.set(xlabel="vouchers compared", ylabel="ratio", title="Each step's estimate")
plt.show()

# %% [markdown]
# The weights are 0.2, 0.6 and 0.2, so 2SLS converges to −2.4. The average effect in the population
# is 0, and so is the average over all compliers. We must therefore keep two truths apart.
#
# - The **estimand** is the number to which the estimator converges. The package calls it $\Psi$.
# - The **structural value** is the answer to the causal question, here the average effect.
#
# A simulation carries both. *Hansen's test* asks whether one line could fit all the points, and
# here it firmly says no.

# %%
print(f"estimand {sample.estimand}, structural value {sample.structural}")
print(res.diagnostics.primary)

# %% [markdown]
# ## Why the textbook error fails
#
# The weights come from the first stage, so they are estimated too. When all the ratios are equal,
# noise in the weights is harmless, because every average of equal numbers is the same. The textbook
# error therefore ignores that noise. When the ratios differ, the noise moves the estimate.
#
# The package's error counts it. You get the textbook error, which allows for heteroskedasticity but
# not for disagreement, with `cov_type="HC1"`.

# %%
textbook = sample.fit(cov_type="HC1")
print(f"textbook {textbook.bse.iloc[0]:.4f}, the package's {res.bse.iloc[0]:.4f}")

# %% [markdown]
# Even with effects as different as these, the textbook error is only about 7% too small. The gap
# can be far larger when instruments are **invalid**. Let $z_1$, $z_2$, $z_3$, $v$ and $e$ be
# independent standard normal variables, and let
#
# $$x = (z_1 + z_2 + z_3)/5 + v,$$
#
# $$y = x + (z_1 - z_2 + v + e)/2.$$
#
# The effect of $x$ is 1 for everyone, but $z_1$ and $z_2$ also move $y$ directly. Taken one at a
# time, the instruments give 3.5, −1.5 and 1. Their first stages are equal, so each has a third of
# the weight and the estimand is 1. We have arranged for the two biases to cancel, so that any
# failure of an interval is the fault of its standard error.

# %%
rows = []
for seed in range(300):
    invalid = nb.datasets.simulate("direct_effects", n=1000, seed=seed)
    fits = invalid.fit(cov_type="HC1"), invalid.fit()
    rows.append([(f.params.iloc[0] - invalid.estimand) / f.bse.iloc[0] for f in fits])
t_ratios = pd.DataFrame(rows, columns=["Textbook error", "The package's error"])
coverage = (t_ratios.abs() < 1.96).mean()

# %% alt="Histograms of t-ratios: far wider than normal with the textbook error, and normal with the package's"
grid = np.linspace(-8, 8, 201)
_, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True)
for ax, name in zip(axes, t_ratios, strict=True):
    ax.hist(t_ratios[name], grid[::8], density=True, alpha=0.6)
    ax.plot(grid, norm.pdf(grid), "k", label="standard normal")
    ax.set_title(f"{name}: {coverage[name]:.0%} covered")
    ax.set_xlabel("t-ratio at the estimand")
axes[0].set_ylabel("density")
axes[0].legend(frameon=False, loc="upper left", fontsize="small", handlelength=1)
plt.show()

# %% [markdown]
# The textbook's 95% interval covers the estimand in only about 60% of samples. With the package's
# error, the Wald interval comes close to 95%.
#
# That error is honest about the compromise, but it does not make the compromise causal. No interval
# in this package, the default one included, allows for the distance between the estimand and the
# structural value that invalid instruments or unequal effects create.
#
# ## Exercises
#
# 1. Do instruments disagree whenever effects differ between people? Redo the lottery with an effect
#    that is 12 or −8 by the toss of a coin, whatever the person's reluctance.
# 2. The argument `violation` of `simulate` scales the direct effects of $z_1$ and $z_2$. Compare
#    the two errors when it is 0, 1 and 3.
# 3. Does passing Hansen's test show that the instruments are valid? Give all three instruments the
#    same direct effect, 0.1, and find out.
#
# ## Solutions
#
# ### 1. Effects that differ at random


# %%
def coin_lottery(n, seed):
    rng = np.random.default_rng(seed)
    z, r, effect = rng.integers(4, size=n), rng.random(n), rng.choice([12, -8], n)
    x = 1.0 * (r < np.array([0.2, 0.3, 0.5, 0.6])[z])
    data = pd.DataFrame({"y": effect * x + r + rng.normal(size=n) / 2, "x": x, "z": z})
    return nb.NPIV.from_formula("y ~ [x ~ C(z)]", data).fit()


coins = [coin_lottery(2000, seed) for seed in range(100)]
coin_estimate = np.mean([fit.params["x"] for fit in coins])
coin_rejections = np.mean([fit.diagnostics.primary.pvalue < 0.05 for fit in coins])
print(f"mean estimate {coin_estimate:.1f}; the test rejects in {coin_rejections:.0%}")

# %% [markdown]
# They do not. Every group of compliers now has the same mean effect, 2, so the four points lie on
# one line. The test rejects about 5% of the time, as it should when its hypothesis is true.
# Valid instruments disagree only when effects are related to *who responds to which instrument*.
#
# ### 2. The size of the violation

# %%
errors = pd.DataFrame(columns=["textbook", "the package's"], dtype=float)
for size in (0, 1, 3):
    dialled = nb.datasets.simulate("direct_effects", n=100_000, violation=size)
    fits = dialled.fit(cov_type="HC1"), dialled.fit()
    errors.loc[size] = [fit.bse.iloc[0] for fit in fits]
print(errors.round(4))

# %% [markdown]
# At a violation of 0 the instruments are valid *and* everyone has the same effect. The ratios then
# agree, and so do the two errors, so the protection costs nothing in a large sample. Validity alone
# is not enough for that, as the lottery showed. Both grow with the violation, since the direct
# effects add to the residual. But the package's error is over twice the textbook's at a violation
# of 1, and about three times at 3.
#
# ### 3. Instruments that are wrong together

# %%
rows = []
for seed in range(100):
    data = nb.datasets.simulate("direct_effects", n=2000, seed=seed, violation=0).data
    data["y"] += 0.1 * (data["z1"] + data["z2"] + data["z3"])
    fit = nb.NPIV.from_formula("y ~ [x ~ z1 + z2 + z3]", data).fit()
    lower, upper = fit.conf_int().loc["x"]
    rejects = fit.diagnostics.primary.pvalue < 0.05
    rows.append([fit.params["x"], rejects, lower <= 1 <= upper])
columns = ["estimate", "test rejects", "interval covers 1"]
together = pd.DataFrame(rows, columns=columns).mean()
print(together.round(2).to_string())

# %% [markdown]
# It does not. Each instrument now gives $1 + 0.1/0.2 = 1.5$. They agree, so the test rejects only
# about 5% of the time, while the interval almost never covers the true effect. The test compares
# the instruments with each other, and cannot compare them with the truth.
