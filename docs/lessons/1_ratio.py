# %% [markdown]
# # 1. IV is a ratio
#
# People with more schooling earn more. Does schooling cause that? This lesson shows how an
# *instrument* can answer such a question when least squares cannot, and that the answer is one
# difference divided by another. The data are Card's (1995), on 3,010 young American men in 1976.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import statsmodels.formula.api as smf

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
warnings.simplefilter("ignore", nb.WeakInstrumentWarning)  # See the next lesson.

card = nb.datasets.load("card")
ols_slope, ols_intercept = np.polyfit(card["educ"], card["lwage"], 1)
print(f"OLS slope {ols_slope:.3f}")

# %% [markdown]
# ## Why least squares can mislead
#
# Let $y$ be the log wage and $x$ the years of schooling. Suppose that another year of school would
# raise anyone's log wage by $\beta$, so that
#
# $$y = \alpha + \beta x + u.$$
#
# The error $u$ holds everything else that sets the wage, such as ability and family connections.
# Take the covariance of both sides with $x$, and divide by the variance of $x$. The left side is
# then the slope that ordinary least squares (OLS) estimates:
#
# $$\frac{\mathrm{Cov}(x, y)}{\mathrm{Var}(x)}
# = \beta + \frac{\mathrm{Cov}(x, u)}{\mathrm{Var}(x)}.$$
#
# If abler people stay in school longer, the last term is positive, and the OLS slope of 0.052
# credits schooling with some of what ability did. A regressor that is correlated with the error is
# called *endogenous*. More data does not help, since it only estimates the wrong number better.
#
# ## An instrument
#
# The equation is shorthand for **potential outcomes**. Write $Y(x)$ for the log wage that a man
# would earn with $x$ years of school. We have assumed that $Y(x) = \alpha + \beta x + u$, and we
# see it only at the schooling that he chose. An instrument $z$ is a variable that meets three
# conditions.
#
# 1. **Relevance:** it moves $x$, so $\mathrm{Cov}(z, x) \neq 0$.
# 2. **Independence:** it is as good as randomly assigned, and so unrelated to what a man would earn
#    or study under any value of it.
# 3. **The exclusion restriction:** it affects $y$ only through $x$, so $Y(x)$ does not depend on
#    $z$.
#
# An instrument that meets the last two is called **valid**, and has $\mathrm{Cov}(z, u) = 0$. In
# the diagram each arrow is a direct effect, and validity is the absence of the two dashed ones.

# %% alt="A diagram: z points to x, x to y, and u to both. Dashed arrows from u to z and from z to y are ruled out"
places = {"z": (0, 0), "x": (1, 0), "y": (2, 0), "u": (1.5, 1)}
names = ["instrument", "schooling", "wage", "ability and the like"]
arrow = {
    "arrowstyle": "-|>",
    "linewidth": 2,
    "color": "k",
    "shrinkA": 24,
    "shrinkB": 24,
}
barred = arrow | {"color": "C1", "linestyle": "--"}

_, ax = plt.subplots(figsize=(8, 4.5))
for (letter, (left, up)), name in zip(places.items(), names, strict=True):
    ax.scatter(left, up, s=1500, color="C2" if letter == "u" else "C4")
    ax.text(left, up, f"${letter}$", size=20, ha="center", va="center")
    ax.text(left, up + (0.2 if up else -0.27), name, ha="center", backgroundcolor="w")
for cause, effect in ("zx", "xy", "ux", "uy"):
    ax.annotate("", places[effect], places[cause], arrowprops=arrow)
ax.annotate("", places["z"], places["u"], arrowprops=barred)
below = barred | {"connectionstyle": "arc3,rad=0.35"}
ax.annotate("", places["y"], places["z"], arrowprops=below, zorder=0)
ax.text(0.7, 0.58, "independence rules this out", ha="right", color="C1")
ax.text(1, -0.72, "the exclusion restriction rules this out", ha="center", color="C1")
ax.set(xlim=(-0.5, 2.4), ylim=(-0.8, 1.35))
ax.set_axis_off()
plt.show()

# %% [markdown]
# Now take the covariance of the wage equation with $z$. Validity removes the error, and relevance
# lets us divide:
#
# $$\beta = \frac{\mathrm{Cov}(z, y)}{\mathrm{Cov}(z, x)}.$$
#
# Card's instrument, `nearc4`, is 1 for a man who grew up near a four-year college, where studying
# costs less because he can live at home. When $z$ is 0 or 1, the ratio compares two groups:
#
# $$\beta = \frac{E[y \mid z = 1] - E[y \mid z = 0]}{E[x \mid z = 1] - E[x \mid z = 0]}.$$
#
# The denominator is the **first stage**, which is what the instrument does to schooling. The
# numerator is the **reduced form**, which is what it does to wages.
#
# If the effect differs between men, we need a fourth condition. **Monotonicity** says that a nearby
# college makes nobody study less. The ratio is then the average effect for those whom it moves, as
# Imbens and Angrist (1994) showed. Lesson 3 returns to that.

# %%
means = card.groupby("nearc4")[["educ", "lwage"]].mean()
first_stage, reduced_form = means.loc[1] - means.loc[0]
ratio = reduced_form / first_stage
print(means.round(3))
print(f"\n{reduced_form:.3f} / {first_stage:.3f} = {ratio:.3f}")

# %% [markdown]
# Men who grew up near a college have 0.829 more years of school, and their log wage is 0.156
# higher. If the schooling is the only reason for the higher wage, a year must be worth 0.188.
#
# The figure plots each group's mean wage against its mean schooling. The first stage is the run,
# the reduced form is the rise, and the instrumental variables (IV) estimate is the slope. IV uses
# only the difference between the two groups, whereas OLS also uses every difference within them.

# %% alt="Mean wage against mean schooling for the two groups. The IV line joins them, and is steeper than OLS"
(x0, y0), (x1, y1) = means.to_numpy()
years = np.array([12.45, 13.95])

_, ax = plt.subplots(figsize=(8, 5))
ax.plot(years, y0 + ratio * (years - x0), label=f"IV: slope {ratio:.3f}")
ols_line = ols_intercept + ols_slope * years
ax.plot(years, ols_line, "k:", label=f"OLS: slope {ols_slope:.3f}")
ax.plot([x0, x1, x1], [y0, y0, y1], "C1", linewidth=3)
ax.plot([x0, x1], [y0, y1], "C0o", markersize=12)
ax.text(x0 - 0.02, y0 + 0.012, "no college near", ha="right")
ax.text(x1 - 0.02, y1 + 0.012, "college near", ha="right")
ax.text((x0 + x1) / 2, y0 - 0.02, f"first stage {first_stage:.3f}", ha="center")
ax.text(x1 + 0.03, (y0 + y1) / 2 - 0.02, f"reduced form {reduced_form:.3f}")
ax.set(xlabel="mean years of schooling", ylabel="mean log wage", xlim=(12.25, 14.1))
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## Controls
#
# The data can show that an instrument is relevant. With one instrument they cannot show that it is
# valid, because $u$ is never seen. Validity needs an argument, and here there is an obvious
# objection: colleges are in cities, and cities pay more. Of the men near a college, 80% grew up in
# a metropolitan area, against 33% of the others.
#
# So we add controls, and claim only that the instrument is valid among men who are alike in them.
# The controls are work experience, race, and where a man lives and grew up. (Experience is computed
# from age and schooling, so a fuller study would instrument it too.) In a formula the controls come
# first, and the brackets hold `[regressor ~ instrument]`. For now, read only the summary's row for
# `educ`. The next lesson explains its warning about weak instruments.

# %%
print(card.groupby("nearc4")[["smsa66"]].mean().round(2), end="\n\n")

controls = "exper + expersq + black + smsa + south + smsa66 + C(region66)"
res = nb.NPIV.from_formula(f"lwage ~ {controls} + [educ ~ nearc4]", card).fit()
print(res.summary())

# %% [markdown]
# The estimate is still a ratio. The first stage and the reduced form are now the coefficients of
# the instrument in two regressions that have the same controls. The plots show those regressions,
# with the controls taken out and the men gathered into ten bins.

# %%
run = res.first_stage().params["nearc4"]
rise = res.reduced_form().params["nearc4"]
print(f"{rise:.4f} / {run:.4f} = {rise / run:.4f}; IV gives {res.params['educ']:.4f}")

# %% alt="Binned plots of the first stage and the reduced form, each with a rising line"
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2))
res.plot_first_stage(bins=10, ax=left).set_title("First stage")
res.plot_reduced_form(bins=10, ax=right).set_title("Reduced form")
plt.show()

# %% [markdown]
# If the instrument is valid, a year of school raises the log wage by 0.132, or the wage by 14%. OLS
# with the same controls gives 0.075. The story about ability predicted the opposite order, but we
# should not make much of that. The standard error of IV is 15 times that of OLS, and its interval
# contains the OLS estimate. Such imprecision is the price of IV: net of the controls, the
# instrument accounts for only 0.4% of the variance of schooling, and IV discards the rest.
#
# ## Exercises
#
# 1. In the data set `k401`, some households are eligible for a 401(k) saving plan (`e401k`), and
#    some of those take part (`p401k`). Estimate the effect of taking part on net financial assets
#    (`nettfa`, in thousands of dollars) from four means. Is eligibility likely to be valid?
# 2. IV is also called *two-stage least squares* (2SLS). Regress schooling on the instrument and
#    the controls, and then regress the wage on the fitted schooling and the controls. Compare the
#    coefficient and its standard error with those of IV.
# 3. Suppose that growing up near a college raises the log wage directly, by $\gamma$, against
#    the exclusion restriction. What does IV
#    then estimate? How large must $\gamma$ be to explain the whole gap between IV and OLS?
#
# ## Solutions
#
# ### 1. Saving plans

# %%
k401 = nb.datasets.load("k401")
groups = k401.groupby("e401k")[["p401k", "nettfa", "inc"]].mean()
gaps = groups.loc[1] - groups.loc[0]
with_income = nb.NPIV.from_formula("nettfa ~ inc + [p401k ~ e401k]", k401).fit()
print(groups.round(2))
print(f"\nratio {gaps['nettfa'] / gaps['p401k']:.1f}")
print(f"controlling for income {with_income.params['p401k']:.1f}")

# %% [markdown]
# Nobody can take part without being eligible, and 70% of the eligible do. The ratio is 26.8
# thousand dollars. But the eligible earn 13 thousand dollars a year more than the others, so they
# would probably have saved more anyway. Controlling for income cuts the estimate to 8.8.
#
# ### 2. Two stages by hand

# %%
first = smf.ols(f"educ ~ {controls} + nearc4", card).fit()
staged = card.assign(fitted_educ=first.fittedvalues)
second = smf.ols(f"lwage ~ {controls} + fitted_educ", staged).fit(cov_type="HC2")
print(f"by hand {second.params['fitted_educ']:.4f} ({second.bse['fitted_educ']:.4f})")
print(f"IV      {res.params['educ']:.4f} ({res.bse['educ']:.4f})")

# %% [markdown]
# The coefficients are the same, and the errors are not. The second regression computes its
# residuals from fitted schooling, but $u$ is defined by actual schooling. The two errors happen to
# be close here. In general the one by hand may be too small or too large, so do not report it.
#
# ### 3. A direct effect
#
# The reduced form becomes $\beta\pi + \gamma$, where $\pi$ is the first stage. So IV estimates
# $\beta + \gamma/\pi$.

# %%
direct = (res.params["educ"] - res.ols().params["educ"]) * run
print(f"{direct:.3f}")

# %% [markdown]
# A direct effect of 0.018, or under 2% of the wage, would explain the whole gap. Dividing by a
# small first stage magnifies any flaw in the instrument. The next lesson shows what it does to
# noise.
