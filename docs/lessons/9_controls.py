# %% [markdown]
# # 9. Controls and functional form
#
# Many instruments are valid only among people who are alike in some controls. Adding those controls
# to a regression does not compare like with like, unless they enter in the right form. This lesson
# shows that the form can matter as much as the instrument, and how to let the data choose it. It
# builds on lessons 1 and 3.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True

# %% [markdown]
# ## Does a saving plan raise saving?
#
# The data are 9,275 American households in 1991 (Abadie 2003). The outcome is net financial assets,
# in thousands of dollars. Taking part in a 401(k) plan (`p401k`) is endogenous, because keen savers
# join. The instrument is working for an employer who offers one (`e401k`). Such jobs pay more, so
# we claim only that the offer is as good as random *given income, age and family*.

# %%
k401 = nb.datasets.load("k401")
formula = "nettfa ~ inc + age + fsize + marr + [p401k ~ e401k]"
linear = nb.NPIV.from_formula(formula, k401).fit()
print(linear.to_frame().loc[["p401k"], ["estimate", "se", "lower", "upper"]].round(1))

# %% [markdown]
# Taking part seems to add 8.4 thousand dollars. The first stage is very strong, and the interval is
# narrow. But look at how the instrument and the outcome depend on income.

# %% alt="Eligibility rises with income and levels off, while assets rise ever faster"
means = k401.groupby(pd.qcut(k401["inc"], 25), observed=True).mean()
labels = {"e401k": "share eligible", "nettfa": "net financial assets"}

_, axes = plt.subplots(1, 2, figsize=(10, 4.2))
for ax, (name, label) in zip(axes, labels.items(), strict=True):
    line = np.polyval(np.polyfit(k401["inc"], k401[name], 1), means["inc"])
    ax.plot(means["inc"], means[name], "o", label="means in 25 bins")
    ax.plot(means["inc"], line, label="the linear control")
    ax.set(xlabel="income, in thousands", ylabel=label)
axes[0].legend(frameon=False)
plt.show()

# %% [markdown]
# ## Why two curves make a bias
#
# Let $w$ be the controls, and let $y = \beta x + f(w) + u$. 2SLS uses what is left of the
# instrument after its *linear* regression on $w$, which we call $\tilde z$. So it estimates
#
# $$\beta + \frac{\mathrm{Cov}(\tilde z, f(w))}{\mathrm{Cov}(\tilde z, x)}.$$
#
# The second term is zero if $f$ is a line, since $\tilde z$ is uncorrelated with every line in $w$.
# It is also zero if $E[z \mid w]$ is a line, since $\tilde z$ is then uncorrelated with every
# function of $w$. **The bias needs both to bend.** In the figure they do, in opposite directions.
# At the highest incomes, households are less often eligible than the line predicts, and
# richer. So the bias is negative.
#
# ## Letting the data choose
#
# `smooth(...)` searches for the bends and interactions of its variables. It keeps those that
# predict the outcome *or* the instrument. A search on the outcome alone would drop terms that
# matter only a little to $y$ but much to $z$, and those still cause a bias.

# %%
formula = "nettfa ~ smooth(inc, age, fsize) + marr + [p401k ~ e401k]"
flexible = nb.NPIV.from_formula(formula, k401).fit()
fits = {"linear controls": linear, "smooth controls": flexible}
print(nb.summary_table(fits, targets=["p401k"], digits=1))

# %% [markdown]
# The estimate rises to 13.1, which is outside the first interval, and its standard error is no
# larger. The summary of the linear fit gives a warning of this, from the check
# `diagnostics.functional_form`. No such check can say whether we have the right *variables*.
#
# ## An effect that varies
#
# So far every household has had the same effect. To let it vary, put the controls inside `smooth`
# on both sides of the brackets. The target is then the average effect over all households.

# %%
formula = "nettfa ~ [smooth(p401k, inc, age, marr) ~ smooth(e401k, inc, age, marr)]"
varying = nb.NPIV.from_formula(formula, k401).fit()
print(varying.to_frame()[["estimate", "lower", "upper"]].round(1))

# %% alt="The effect of taking part rises with income, inside a wide band"
_, ax = plt.subplots(figsize=(8, 4.8))
varying.plot_effect("inc", ax=ax)
ax.set(xlabel="income, in thousands", ylabel="effect of taking part", title="")
plt.show()

# %% [markdown]
# The average is 10.8, which is lower than the 13.1 of 2SLS. The two answer different questions.
# 2SLS gives most weight to the incomes at which the offer varies most and is most often taken up.
# Those are the higher incomes, where the estimated effect is larger. The band is wide, so that
# slope is a suggestion and no finding.
#
# ## Exercises
#
# 1. Simulate the bias. Let $w$ be standard normal, let $z = a\,w^2$ plus noise, and let
#    $f(w) = b\,w^2$. Fit with a linear control for each pair of $a$ and $b$ from 0 and 1.
# 2. Would a square in income have been enough for the 401(k) data? Would dummies for its deciles?
# 3. Holding an individual retirement account (`pira`) predicts assets well. Should it be a control?
#
# ## Solutions
#
# ### 1. Both must bend

# %%
w, noise, v, e = np.random.default_rng(0).normal(size=(4, 200_000))
found = pd.DataFrame(
    index=pd.Index([0, 1], name="a"), columns=pd.Index([0, 1], name="b")
)
for a in found.index:
    for b in found.columns:
        z = a * w**2 + noise
        data = pd.DataFrame({"y": z + v + b * w**2 + v + e, "x": z + v, "z": z, "w": w})
        found.loc[a, b] = (
            nb.NPIV.from_formula("y ~ w + [x ~ z]", data).fit().params["x"]
        )
print(found.astype(float).round(2))

# %% [markdown]
# The true effect is 1, and three of the four fits find it. When both bend, the variance of $w^2$ is
# 2 and that of $\tilde z$ is 3, so the bias is 2/3. A randomized instrument has $a = 0$, which is
# why the form of the controls hardly matters in an experiment.
#
# ### 2. Squares and deciles

# %%
k401["decile"] = pd.qcut(k401["inc"], 10, labels=False)
by_hand = {}
for income in "inc + I(inc**2)", "C(decile)":
    model = nb.NPIV.from_formula(
        f"nettfa ~ {income} + age + fsize + marr + [p401k ~ e401k]", k401
    )
    by_hand[income] = model.fit().params["p401k"]
print(pd.Series(by_hand).round(1).to_string())

# %% [markdown]
# Either comes close to the estimate of `smooth`. The gain from `smooth` is that you need not guess
# which variable bends, or try several forms and report one.
#
# ### 3. A bad control
#
# It should not. A household that is offered a 401(k) plan may open or close another account because
# of it. Controlling for something that the instrument affects compares households that were not
# alike beforehand, so it can make a valid instrument invalid. Controls should be settled before the
# instrument is.
