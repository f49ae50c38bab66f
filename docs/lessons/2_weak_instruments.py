# %% [markdown]
# # 2. Weak instruments
#
# IV divides the reduced form by the first stage, and both are estimated. If the first stage is
# small beside its own standard error, we may be dividing by nearly zero. The estimate is then far
# from normal, and "the estimate, plus or minus two standard errors" can mislead. This lesson shows
# the failure, and a test that avoids it by never dividing.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.stats import norm

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
warnings.simplefilter("ignore", nb.WeakInstrumentWarning)  # They are weak on purpose.

# %% [markdown]
# ## Two instruments for schooling
#
# Card's data say whether a man grew up near a four-year college (`nearc4`), and also whether he
# grew up near a two-year college (`nearc2`). We try each by itself. The usual measure of strength
# is the first stage's $F$ statistic, which for one instrument is the square of its $t$-ratio.

# %%
card = nb.datasets.load("card")
controls = "exper + expersq + black + smsa + south + smsa66 + C(region66)"
fits = {
    z: nb.NPIV.from_formula(f"lwage ~ {controls} + [educ ~ {z}]", card).fit()
    for z in ("nearc4", "nearc2")
}
for z, res in fits.items():
    strength = res.diagnostics.first_stage.loc["educ", "f"]
    lower, upper = res.conf_int(method="wald").loc["educ"]
    estimate = res.params["educ"]
    print(f"{z}: F {strength:4.1f}, estimate {estimate:.3f} [{lower:.3f}, {upper:.3f}]")

# %% [markdown]
# These are **Wald intervals**: the estimate, plus or minus about two standard errors. The second
# looks imprecise but harmless. Yet its $F$ is 2.4, so its first stage is not significant at 5%. If
# that first stage could be zero, the ratio could be anything, and no bounded interval says so.
#
# ## How large must $F$ be?
#
# A significant first stage, with $F$ above 3.84, shows only that the instrument does something. To
# be *strong*, it must do enough that the estimate has little bias. That bias depends on the true
# strength $\mu^2$, which is the square of the first stage over its variance. Montiel Olea and
# Pflueger (2013) approximate it, as a share of a worst case, by $1/\mu^2$. To keep it under 10%, we
# need $\mu^2 > 10$.
#
# We see only $F$, which is the square of a normal variable with mean $\mu$ and variance 1. When
# $\mu^2$ is just 10, $F$ exceeds $(\sqrt{10} + 1.645)^2 = 23.1$ in 5% of samples. So it takes an
# $F$ above 23.1 to reject weakness at 5%. That is the **critical value** in the summary, and
# `nearc4`, with 14.1, falls short of it. The older rule of thumb, that $F$ should exceed 10, is
# much more lenient.
#
# ## A test that does not divide
#
# The model is $y = \alpha + \beta x + u$, with controls. To test whether $\beta$ is some number
# $b$, subtract $b x$ from the outcome:
#
# $$y - b x = \alpha + (\beta - b)\,x + u.$$
#
# If $b$ is right, only $\alpha + u$ is left, and a valid instrument cannot predict it. So regress
# $y - b x$ on the instrument and the controls, and test whether the instrument's coefficient is
# zero. This is the **Anderson-Rubin test**. It is an ordinary regression test, and its level does
# not depend on the first stage at all. Here it is for $b = 0.1$, by hand and from the package.

# %%
formula = f"I(lwage - 0.1 * educ) ~ {controls} + nearc4"
by_hand = smf.ols(formula, card).fit(cov_type="HC2")
print(f"by hand      p = {by_hand.pvalues['nearc4']:.2f}")
print(f"the package  p = {fits['nearc4'].anderson_rubin_test(0.1).pvalue:.2f}")

# %% [markdown]
# Now repeat the test for every $b$. The values that it does not reject at 5% form a 95% confidence
# set. In the figure they are the values at which the solid curve is above the dotted line. The two
# panels have different horizontal scales.

# %% alt="Anderson-Rubin p-values. The set is an interval for nearc4, and two rays for nearc2"
ranges = {"nearc4": (-0.1, 0.5), "nearc2": (-1.5, 1.5)}

_, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True)
for ax, (z, res) in zip(axes, fits.items(), strict=True):
    effects = np.linspace(*ranges[z], 301)
    wald = res.conf_int(method="wald").loc["educ"]
    pvalues = np.array([res.anderson_rubin_test(b).pvalue for b in effects])
    ax.plot(effects, pvalues, label="p-value")
    ax.fill_between(effects, pvalues, where=pvalues > 0.05, alpha=0.25, label="95% set")
    ax.hlines(-0.05, *wald, color="C1", linewidth=6, label="Wald interval")
    ax.axhline(0.05, color="k", linestyle=":")
    ax.set(title=z, xlabel="effect of a year of school, b")
    print(z, res.anderson_rubin().round(2).to_numpy().tolist())
axes[0].set_ylabel("Anderson-Rubin p-value")
axes[0].legend(frameon=False, loc="upper right")
plt.show()

# %% [markdown]
# Each curve peaks at the IV estimate. With `nearc4` the set runs from 0.03 to 0.28, which is the
# Wald interval stretched to the right. With `nearc2` it is two rays: every effect below −0.65, and
# every effect above 0.05.
#
# That odd shape has a simple cause. When $b$ is huge, $y - b x$ is nearly a multiple of $x$, so the
# test becomes the test of the first stage. If the first stage is not significant, huge effects of
# either sign cannot be rejected. The set still leaves out zero, since the test of $b = 0$ is the
# test of the reduced form, and that is significant.
#
# ## How often does each interval cover the truth?
#
# Real data cannot tell us, so we simulate. Let $z$, $v$ and $e$ be independent standard normal
# variables, and let
#
# $$x = \pi z + v,$$
#
# $$y = x + \rho v + \sqrt{1 - \rho^2}\,e.$$
#
# The true effect is 1. The noise $v$ enters both equations, so $\rho$ measures how endogenous $x$
# is. With $n$ rows, the mean of $F$ is about $1 + n\pi^2$, and we choose $\pi$ to set that mean.
#
# We count three intervals. Two are the Wald interval and the Anderson-Rubin set. The third is the
# package's **default interval**, which `conf_int()` and the summary give. It always contains the
# Wald interval, stretches it toward the Anderson-Rubin set when the first stage is weak, and
# becomes the whole line when the first stage is not significant.


# %%
def experiment(mean_f, rho, samples=400, n=500):
    rng, rows = np.random.default_rng(0), []
    for _ in range(samples):
        z, v, e = rng.normal(size=(3, n))
        x = np.sqrt((mean_f - 1) / n) * z + v
        y = x + rho * v + np.sqrt(1 - rho**2) * e
        data = pd.DataFrame({"y": y, "x": x, "z": z})
        res = nb.NPIV.from_formula("y ~ [x ~ z]", data).fit()
        wald, default = res.conf_int(method="wald").loc["x"], res.conf_int().loc["x"]
        rows.append(
            {
                "F": res.diagnostics.first_stage.loc["x", "f"],
                "estimate": res.params["x"],
                "t": (res.params["x"] - 1) / res.bse["x"],
                "Wald": wald[0] <= 1 <= wald[1],
                "default": default[0] <= 1 <= default[1],
                "Anderson-Rubin": res.anderson_rubin_test(1).pvalue > 0.05,
            }
        )
    return pd.DataFrame(rows)


runs = {
    "strong": experiment(mean_f=100, rho=0.95),
    "weak": experiment(mean_f=2, rho=0.95),
}
intervals = ["Wald", "default", "Anderson-Rubin"]
coverage = pd.DataFrame({name: run[intervals].mean() for name, run in runs.items()})
print(coverage.round(2))

# %% [markdown]
# With the strong instrument all three cover the truth about 95% of the time. With the weak one the
# Wald interval falls to about 85%, and the other two keep their level. The $t$-ratios show why.

# %% alt="Histograms of t-ratios: normal for a strong instrument, and with a long right tail for a weak one"
grid = np.linspace(-4, 6, 201)

_, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True)
for ax, (name, run) in zip(axes, runs.items(), strict=True):
    ax.hist(run["t"], grid[::8], density=True, alpha=0.6)
    ax.plot(grid, norm.pdf(grid), "k", label="standard normal")
    ax.set(title=f"A {name} instrument", xlabel="(estimate − 1) / standard error")
axes[0].set_ylabel("density")
axes[0].legend(frameon=False)
plt.show()

# %% [markdown]
# With a weak instrument, much of the estimated first stage is a chance correlation between $z$ and
# $v$. But $v$ is also in the error. So the samples in which the instrument looks best are those in
# which it is most correlated with the error. They give a small standard error and an estimate that
# is pulled toward OLS, and they make up the right tail.
#
# The other two keep their level because they are often unbounded, which is the honest answer of so
# weak an instrument. **Report the Anderson-Rubin set whatever $F$ turns out to be.** It needs
# valid instruments but not strong ones, and unlike the default interval it has a theorem behind it.
# With one strong instrument it is almost the Wald interval, so it costs nothing.
#
# ## From weak to strong
#
# In a large sample, the first stage and the reduced form are two normal variables, so we can draw
# them directly. Move the slider to make the instrument stronger. (A notebook shows every step.)

# %% alt="The distribution of the estimate, which goes from skewed and biased to normal as the mean F grows" slider=true
first, other = np.random.default_rng(0).normal(size=(2, 100_000))
error = 0.95 * first + np.sqrt(1 - 0.95**2) * other

for mean_f in (1.2, 2, 4, 10, 23, 50, 100):
    stage = np.sqrt(mean_f - 1) + first
    gap = error / stage
    se = np.sqrt(1 - 2 * 0.95 * gap + gap**2) / np.abs(stage)
    covered = np.mean(np.abs(gap) < 1.96 * se)
    _, ax = plt.subplots(figsize=(8, 4))
    ax.hist(1 + gap, np.linspace(-1, 3, 121), alpha=0.6)
    ax.axvline(1, color="k", linestyle="--", label="truth")
    ax.axvline(1.95, color="C1", linestyle=":", label="OLS")
    ax.set(xlabel="IV estimate", xlim=(-1, 3), yticks=[])
    ax.set_title(f"Mean F of {mean_f}: the Wald interval covers {covered:.0%}")
    ax.legend(frameon=False, loc="upper left")
    plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Repeat the weak experiment with $\rho = 0.3$. Does the Wald interval still fail?
# 2. A careful researcher publishes only when the first stage is significant, which is when $F$
#    exceeds 3.84. In the weak experiment, how often are the published intervals right?
# 3. The design `"many_instruments"` of `nb.datasets.simulate` has 40 instruments and a true effect
#    of 1. It is the model above with $\rho = 0.8$, and with $\pi z$ replaced by
#    $\sqrt{5/n}\,(z_1 + \dots + z_{40})$. Compare the Wald and default intervals.
#
# ## Solutions
#
# ### 1. Mild endogeneity

# %%
mild = experiment(mean_f=2, rho=0.3, samples=200)[intervals].mean()
print(mild.round(2).to_string())

# %% [markdown]
# Now the Wald interval covers the truth nearly always. With one instrument, it takes both weakness
# and strong endogeneity to make it fail. We cannot rely on that in practice, since estimating
# $\rho$ needs a good estimate of $\beta$.
#
# ### 2. Screening on the first stage

# %%
published = runs["weak"].query("F > 3.84")
print(f"{len(published)} of {len(runs['weak'])} samples are published")
print(published[intervals].mean().round(2).to_string())

# %% [markdown]
# Screening makes things worse. Fewer than half of the published Wald intervals cover the truth,
# because the screen picks out the lucky samples of the right tail. Even the Anderson-Rubin set
# falls well short of 95%: its promise is about all samples, and not about a chosen few. That is why
# you should report it whatever $F$ is.
#
# ### 3. Many instruments

# %%
rows = []
for seed in range(100):
    res = nb.datasets.simulate("many_instruments", n=500, seed=seed).fit()
    wald, default = res.conf_int(method="wald").iloc[0], res.conf_int().iloc[0]
    holds = wald[0] <= 1 <= wald[1], default[0] <= 1 <= default[1]
    rows.append([res.params.iloc[0], *holds])
many = pd.DataFrame(rows, columns=["estimate", "Wald", "default"]).mean()
print(many.round(2).to_string())

# %% [markdown]
# Forty coefficients let the first stage fit some of $v$ in every sample, so 2SLS is biased toward
# OLS. Its mean is about 1.13, and the Wald interval misses about half the time. The default
# interval comes close to its level. It also contains the interval of a second estimate, in which no
# row helps to fit its own first stage.
