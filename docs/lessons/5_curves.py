# %% [markdown]
# # 5. Estimating the curve
#
# The last lesson showed that a line hides the shape of a relation. This one estimates the shape.
# The idea is to write the curve as a sum of simple pieces, and to give *each piece* its own first
# stage. That is nonparametric IV. A tempting shortcut, which runs one first stage and fits a curve
# to its fitted values, gives the wrong answer.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import npiv_bilinear as nb
from npiv_bilinear import spline  # A formula of statsmodels calls it below.

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True

# %% [markdown]
# ## A curve that we know
#
# Let $z$, $v$ and $e$ be independent standard normal variables, and let
#
# $$x = 0.8\,z + 0.6\,v,$$
#
# $$y = h(x) + u, \qquad u = 0.8\,v + 0.4\,e.$$
#
# The curve is $h(x) = \sin(1.5\,x)$. The noise $v$ is in both $x$ and $u$, so $x$ is endogenous. A
# flexible regression of $y$ on $x$ estimates $h(x) + E[u \mid x]$, which here is $h(x) + 0.48\,x$.
# Flexibility does not cure endogeneity.


# %%
def truth(x):
    return np.sin(1.5 * x)


def draw(n, seed):
    z, v, e = np.random.default_rng(seed).normal(size=(3, n))
    x = 0.8 * z + 0.6 * v
    return pd.DataFrame({"y": truth(x) + 0.8 * v + 0.4 * e, "x": x, "z": z})


data = draw(3000, seed=0)

# %% [markdown]
# ## From a curve to a linear model
#
# Choose some known functions $\varphi_1, \dots, \varphi_J$, and approximate the curve by
#
# $$h(x) = \beta_0 + \beta_1 \varphi_1(x) + \dots + \beta_J \varphi_J(x).$$
#
# The powers $x, x^2, x^3$ would do. A *spline* behaves better: it is made of cubic pieces that join
# smoothly. Such a set of functions, which may grow with the sample, is called a **sieve**.
#
# The model is now linear in $J$ regressors. All of them are endogenous, so we need at least $J$
# instruments, and we have only $z$. The way out is a stronger assumption. Linear IV asked that $u$
# be uncorrelated with $z$. We now ask that its mean be zero at every value of $z$:
#
# $$E[u \mid z] = 0.$$
#
# Then every function of $z$ is a valid instrument, and we can use a spline in $z$. What remains is
# ordinary 2SLS, which Newey and Powell (2003) proposed. For the answer to be unique, no curve other
# than zero may have a mean of zero at every $z$. That condition is called **completeness**. It
# takes the place of relevance, and lesson 7 shows what happens without it.
#
# The method `select_sieve` chooses the sizes of the two splines, and fits them.

# %%
res = nb.NPIV.from_formula("y ~ [spline(x) ~ spline(z)]", data).select_sieve()
print(res.model.formula)

# %% alt="Nonparametric IV follows the true sine wave, while OLS and linear IV miss it"
grid = np.linspace(-1.65, 1.65, 100)
_, ax = plt.subplots(figsize=(9, 5.5))
res.plot_curve(grid=grid, data=True, label="nonparametric IV", ax=ax)
ax.plot(grid, truth(grid), "k--", label="truth")
ax.set_ylim(-2.2, 2.6)
ax.legend(edgecolor="none", ncols=2, loc="upper left")
plt.show()

# %% [markdown]
# The OLS curve runs through the middle of the points, and it is wrong. Linear IV removes the
# endogeneity but cannot bend. Nonparametric IV follows the truth, although that takes it away from
# the points. A good fit to the data is not the aim.
#
# The figure has two shaded regions. The darker is *pointwise*: it is meant to cover the truth at
# any one value of $x$ that you chose beforehand. The lighter is a **uniform band**, which is meant
# to cover the whole curve at once. Use the band for any statement about shape. Chen and Christensen
# (2018) give the theory of such bands, although the package builds its own.
#
# ## The forbidden regression
#
# Linear 2SLS regresses $y$ on the fitted value $\hat x$. Why not regress $y$ on a spline in
# $\hat x$? Because the mean of a curve is not the curve at the mean. Here $x = \hat x + 0.6\,v$, so
# that regression estimates
#
# $$E[y \mid \hat x] = E[h(\hat x + 0.6\,v) \mid \hat x].$$
#
# This is $h$ blurred by the noise of the first stage. Blurring lowers peaks and fills valleys, and
# it shrinks our sine wave to 0.67 of its height. Econometricians call this the **forbidden
# regression**. The right method predicts each $\varphi_j(x)$ from $z$, and the forbidden one puts
# the prediction of $x$ into each $\varphi_j$. A large sample shows that the difference is not
# noise. (In a statsmodels formula, write the bare name `spline`. Only then does `predict` reuse the
# spline that was fitted.)

# %%
large = draw(100_000, seed=1)
right = nb.NPIV.from_formula("y ~ [spline(x, df=6) ~ spline(z, df=8)]", large).fit()

x_hat = smf.ols("x ~ z", large).fit().fittedvalues
wrong = smf.ols("y ~ spline(x, df=6)", large.assign(x=x_hat)).fit()

# %% alt="The forbidden regression gives a flatter wave than the truth, which nonparametric IV matches"
points = pd.DataFrame({"x": grid})
_, ax = plt.subplots(figsize=(8, 4.8))
ax.plot(grid, right.predict(points), linewidth=3, label="nonparametric IV")
ax.plot(grid, wrong.predict(points), linewidth=3, label="the forbidden regression")
ax.plot(grid, truth(grid), "k--", label="truth")
ax.set(xlabel="x", ylabel="h(x)", title="100,000 observations")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# ## The Engel curve for fuel
#
# We return to the households of the last lesson. The number of children enters linearly, as a
# control.

# %%
engel = nb.datasets.load("expendshares")
formula = "sfuel ~ kids + [spline(ltotexpend) ~ spline(lincome)]"
fuel = nb.NPIV.from_formula(formula, engel).select_sieve()
shares = fuel.curve("ltotexpend", grid=[4.0, 4.5, 5.0])
print(shares[["estimate", "lower", "upper"]].round(3))

# %% alt="The share of fuel falls steeply and then levels off, inside a wide band"
_, ax = plt.subplots(figsize=(9, 5.5))
fuel.plot_curve(data=True, label="nonparametric IV", ax=ax)
ax.set(xlabel="log spending", ylabel="share of fuel")
plt.show()

# %% [markdown]
# The share falls from 14% at a log spending of 4 to 6% at 4.5. The estimate then turns up. Before
# you explain why richer households would spend a larger share on fuel, look at the band: a curve
# that stays flat from 4.5 onward fits inside it. The band establishes the fall, but not the rise.
# (The last lesson's second exercise asked about one average slope, and found borderline evidence of
# a rise. A single question gets a sharper answer than a question about every point at once.)
#
# ## Exercises
#
# 1. Show that the forbidden regression gets the shape right if $h(x) = x^2$ and the first stage is
#    the one above. Then let the noise of the first stage grow with $|z|$, as in
#    $x = 0.8\,z + 0.6\,v\,\lvert z \rvert$. What does it estimate now?
# 2. `res.curve("x")` gives the default band, and `res.curve("x", method="wald")` gives the band
#    that counts only sampling noise. In repeated samples, how often does each cover the whole true
#    curve? Why do they differ?
# 3. Why not use a much larger spline, and leave nothing out? Compare the errors of splines with 3
#    and 12 columns. Pass `regularization=None` to `fit`, which asks for plain 2SLS.
#
# ## Solutions
#
# ### 1. When the shortcut works
#
# The mean of $x^2$ given $z$ is $\hat x^2$ plus the variance of $x$ given $z$. If that variance is
# constant, it goes into the intercept and does no harm to the shape. In the second case it is
# $0.36\,z^2$, which is $0.56\,\hat x^2$. So the coefficient of the square becomes 1.56, not 1.

# %%
z, v, e = np.random.default_rng(0).normal(size=(3, 100_000))
squares = pd.DataFrame(columns=["forbidden", "IV"], dtype=float)
for name, x in {
    "constant": 0.8 * z + 0.6 * v,
    "growing": 0.8 * z + 0.6 * abs(z) * v,
}.items():
    frame = pd.DataFrame({"y": x**2 + 0.8 * v + 0.4 * e, "x": x, "z": z})
    fitted = smf.ols("x ~ z", frame).fit().fittedvalues
    shortcut = smf.ols("y ~ x + I(x**2)", frame.assign(x=fitted)).fit()
    proper = nb.NPIV.from_formula("y ~ [x + I(x**2) ~ z + I(z**2)]", frame).fit()
    squares.loc[name] = shortcut.params["I(x ** 2)"], proper.params["I(x ** 2)"]
print(squares.round(2))

# %% [markdown]
# IV, with a first stage for each of $x$ and $x^2$, is right in both cases.
#
# ### 2. Two bands

# %%
rows = []
for seed in range(40):
    model = nb.NPIV.from_formula("y ~ [spline(x) ~ spline(z)]", draw(3000, seed))
    fit = model.select_sieve()
    for method in ("default", "wald"):
        band = fit.curve("x", grid=grid[::3], method=method)
        lower, upper, h = band["band_lower"], band["band_upper"], truth(band.index)
        holds = ((lower <= h) & (h <= upper)).all()
        rows.append({"method": method, "holds": holds, "width": (upper - lower).mean()})
bands = pd.DataFrame(rows).groupby("method").mean()
print(bands.round(2))

# %% [markdown]
# The default band nearly always covers the curve, and the Wald band often misses. A small spline
# cannot draw a sine wave exactly, and the Wald band takes no account of what the spline leaves out.
# The default band is wider because it allows for that. It judges the size of the missing part from
# the OLS curve, which is biased but precise. That rests on an assumption, which lesson 7 examines.
#
# ### 3. A larger spline

# %%
errors = pd.DataFrame(columns=[3, 12], dtype=float)
for seed in range(20):
    for size in errors:
        sieves = f"y ~ [spline(x, df={size}) ~ spline(z, df={size + 2})]"
        model = nb.NPIV.from_formula(sieves, draw(3000, seed))
        with warnings.catch_warnings(action="ignore", category=nb.NPIVWarning):
            error = model.fit(regularization=None).predict(points) - truth(grid)
        errors.loc[seed, size] = np.sqrt(np.mean(error**2))
print(errors.median().round(2).to_string())

# %% [markdown]
# The large spline can draw the truth almost exactly, and yet its typical error is over ten times
# that of the small one. In OLS, nine more columns would cost little with 3,000 rows. The next
# lesson explains why they cost so much in IV.
