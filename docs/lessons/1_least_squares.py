# %% [markdown]
# # 1. Two-stage least squares is a least-squares solution
#
# With two instruments and one regressor, IV has two equations and one unknown. Textbooks assume
# that one number solves both. This lesson asks what 2SLS estimates when none does, and what
# becomes of its standard error. The data are Card's (1995): does schooling raise wages?

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np

import npiv_bilinear as nb

warnings.simplefilter("ignore", nb.WeakInstrumentWarning)  # We come back to this below.
card = nb.datasets.load("card")
controls = "exper + expersq + black + smsa + south + smsa66 + C(region66)"


def fit(instruments):
    formula = f"lwage ~ {controls} + [educ ~ {instruments}]"
    return nb.NPIV.from_formula(formula, card, targets=[nb.Coefficient("educ")]).fit()


fits = {instruments: fit(instruments) for instruments in ("nearc2", "nearc4", "nearc2 + nearc4")}
print(nb.summary_table(fits))

# %% [markdown]
# Each instrument alone gives its own answer. Together they give a compromise: the slope that
# leaves the least of the wage predictable from the instruments. That least amount is the norm of
# the *primary residual*, and Hansen's J asks whether it is zero in the population.

# %%
both = fits["nearc2 + nearc4"]
print(f"norm {both.diagnostics.primary.norm:.4f} log points; {both.diagnostics.primary}")
both.plot_compare()
plt.show()

# %% [markdown]
# ## Why the usual error fails
#
# The compromise weighs the instruments by their first stage, and the first stage is estimated.
# If all instruments give the same answer, noise in the weights is harmless, and the textbook
# error rightly ignores it. If they disagree, that noise moves the estimate. They disagree whenever
# effects differ between people, even if every instrument is valid.
#
# On Card's data the two errors are close, because the disagreement is small. Here it is large.

# %%
ratios = {"sieve_2sls": [], "debiased": []}
for seed in range(400):
    sample = nb.datasets.simulate("direct_effects", n=1000, seed=seed)
    table = sample.fit().compare().loc["slope(x)"]
    for name, found in ratios.items():
        found.append((table.loc[name, "estimate"] - sample.truth) / table.loc[name, "se"])

_, ax = plt.subplots()
for label, found in zip(("textbook error", "robust error"), ratios.values(), strict=True):
    coverage = np.mean(np.abs(found) < 1.96)
    ax.hist(
        found,
        np.linspace(-7, 7, 43),
        density=True,
        alpha=0.5,
        label=f"{label}: covers {coverage:.0%}",
    )
grid = np.linspace(-7, 7, 200)
ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), "k", label="standard normal")
ax.set_xlabel("t-ratio at the true value")
ax.legend(loc="upper left", fontsize="small", frameon=False)
plt.show()

# %% [markdown]
# The robust error is the package's default. It does not repair an invalid instrument: it is an
# honest error for the compromise. Nor does it repair weak instruments, and Card's are weak. The
# summary then adds the Anderson-Rubin set, which allows weakness but assumes one exact solution.

# %%
print(both.summary())

# %% [markdown]
# ## Exercises
#
# 1. Repeat the simulation with `violation=0` and `violation=3`. Which error changes, and why?
# 2. Add `fatheduc` and `motheduc` as instruments. What happens to the sample, the first stage and
#    the primary test? Does a passed test make parents' schooling a valid instrument?
