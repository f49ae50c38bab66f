# %% [markdown]
# # 10. Clusters, fixed effects and judges
#
# So far each row has been an independent draw. In applied work, rows come in groups: years within a
# state, or cases before a judge. Groups can share their shocks, differ in their levels, or be the
# instrument itself. This lesson takes those three in turn. It builds on lessons 1 and 2.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
warnings.simplefilter("ignore", nb.WeakInstrumentWarning)  # We discuss the strength.

# %% [markdown]
# ## Shared shocks
#
# A policy $z$ is set for each of 12 states, of very different sizes. Everyone in a state also
# shares a shock to the outcome, whose variance is a quarter of that of the individual noise. There
# are 1,440 people, but only 12 draws of the instrument and of the shock. A *robust* standard error
# counts 1,440 draws. A **clustered** one adds up each state's contributions before it squares them,
# and so counts 12. The true effect is 1.


# %%
def states(seed):
    rng = np.random.default_rng(seed)
    state = np.repeat(np.arange(12), [20] * 6 + [100] * 4 + [460] * 2)
    z, shock = rng.normal(size=(2, 12))[:, state]
    v, e = rng.normal(size=(2, len(state)))
    y = z + v + shock / 2 + 0.6 * v + 0.8 * e
    data = pd.DataFrame({"y": y, "x": z + v, "z": z, "state": state})
    return nb.NPIV.from_formula("y ~ [x ~ z]", data)


by_state = {"cov_type": "cluster", "cov_kwds": {"groups": "state"}}
choices = {
    "robust": {},
    "textbook clustered": by_state | {"inference": "textbook"},
    "default clustered": by_state,
}
rows = []
for seed in range(200):
    model = states(seed)
    for name, options in choices.items():
        lower, upper = model.fit(**options).conf_int().loc["x"]
        rows.append(
            {"error": name, "covers": lower <= 1 <= upper, "width": upper - lower}
        )
intervals = pd.DataFrame(rows).groupby("error", sort=False)
shared = intervals.agg({"covers": "mean", "width": "median"})
print(shared.round(2))

# %% [markdown]
# The robust interval covers the truth in about a quarter of the samples. The textbook's clustered
# interval, which Stata reports, covers it in about 80%. The two large states pull the fitted line
# toward themselves, so their residuals understate their shocks. The default allows for that
# *leverage*, and takes its degrees of freedom from the few states that carry the estimate. It
# reaches its level, and is about three times as wide. **Cluster at the level at which the
# instrument is assigned.**
#
# ## Fixed effects
#
# Does imprisonment reduce crime? States with more crime lock up more people, so a regression
# understates any reduction. Levitt (1996) used court orders against overcrowded prisons as
# instruments, since they forced some states to release prisoners.
#
# We regress the growth of violent crime on the growth of the prison population. The states that
# were sued may differ from the others in lasting ways. A **fixed effect** is an intercept for each
# state, so that each is compared only with itself in other years. Effects for the years remove what
# all states share. `absorb=` takes them out without building their dummies, and `state[year]` also
# gives each state its own trend.

# %%
prison = nb.datasets.load("prison")
prison[["crime", "prisoners"]] = prison.groupby("state")[["lcriv", "lpris"]].diff()
formula = "crime ~ [prisoners ~ final1 + final2]"
effects = {
    "years": ["year"],
    "and states": ["year", "state"],
    "and trends": ["year", "state[year]"],
}
panels = {
    name: nb.NPIV.from_formula(formula, prison, absorb=absorb).fit(**by_state)
    for name, absorb in effects.items()
}
columns = ["estimate", "lower", "upper"]
table = pd.DataFrame(
    {k: res.to_frame()[columns].iloc[0] for k, res in panels.items()}
).T
table["F"] = [res.diagnostics.least_f for res in panels.values()]
table["df"] = [res.df["prisoners"] for res in panels.values()]
print(table.round(2))

# %% [markdown]
# The elasticity is about −1, where OLS gives −0.2. Each set of effects guards against another kind
# of confounding, and also discards some of the instrument's variation. So the first-stage F falls
# from 15 to 6, and with the trends the interval contains zero. The errors have only about 5 degrees
# of freedom, although there are 51 clusters, because only 9 states ever had a court order.
#
# ## Judges
#
# Cases go to judges at random, and some judges jail more often than others. So a dummy for each
# judge is an instrument for jail. It must also meet the exclusion restriction, which here says that
# a harsh judge differs in nothing else that matters to the defendant.
#
# The first stage of 2SLS is each judge's rate of jailing, *including the case at hand*. With 10
# cases for each judge, a tenth of that rate is the defendant's own treatment, which is what we set
# out to avoid. This is the bias from many instruments in lesson 2. A **jackknife** estimator leaves
# each case out of its own first stage. `estimator="ujive"` is the version of Kolesár (2013), which
# also handles controls. The true effect is 1.


# %%
def court(seed, judges=200, cases=10):
    rng = np.random.default_rng(seed)
    judge = np.repeat(np.arange(judges), cases)
    severity, e = rng.normal(size=(2, len(judge)))
    jailed = 1.0 * (0.6 * rng.normal(size=judges)[judge] + severity > 0)
    data = pd.DataFrame({"y": jailed + severity + e, "jailed": jailed, "judge": judge})
    return nb.NPIV.from_formula("y ~ [jailed ~ C(judge)]", data)


rows = []
for seed in range(60):
    model = court(seed)
    two_stage = model.fit()
    fits = two_stage.ols(), two_stage, model.fit(estimator="ujive")
    rows.append([res.params["jailed"] for res in fits])
judged = pd.DataFrame(rows, columns=["OLS", "2SLS", "UJIVE"])
print(judged.agg(["mean", "std"]).round(2))

# %% alt="Histograms: UJIVE centres on the truth, OLS is far above it, and 2SLS lies between"
_, ax = plt.subplots(figsize=(9, 4.2))
for name in ("UJIVE", "2SLS", "OLS"):
    ax.hist(judged[name], np.linspace(0.3, 2.7, 49), alpha=0.7, label=name)
ax.axvline(1, color="k", linestyle="--", label="truth")
ax.set(xlabel="estimate of the effect of jail", ylabel="samples")
ax.figure.legend(frameon=False, loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# 2SLS keeps about two fifths of the bias of OLS. UJIVE centres on the truth, and pays for that with
# more scatter.
#
# ## Exercises
#
# 1. In the first simulation, would a fixed effect for each state remove the shared shocks?
# 2. Check that `absorb=["year", "state"]` gives the estimate of a regression with dummies.
# 3. Which cures the bias of 2SLS: ten times as many judges, or ten times as many cases for each?
#
# ## Solutions
#
# ### 1. An effect that takes the instrument with it
#
# It would remove the shocks, and the instrument too, which is constant within a state. Nothing
# would be left to identify the effect, and the package refuses such a fit. Fixed effects need an
# instrument that varies within the group. They are then still no substitute for clustering, since a
# state's errors in neighbouring years remain correlated.
#
# ### 2. Dummies

# %%
written_out = formula.replace("~", "~ C(state) + C(year) +", 1)
dummies = nb.NPIV.from_formula(written_out, prison).fit(**by_state)
for res in dummies, panels["and states"]:
    print(f"{res.params['prisoners']:.6f}")

# %% [markdown]
# They are the same. Absorbing is only a quicker way to compute the estimate.
#
# ### 3. More judges, or more cases

# %%
larger = {
    "more judges": court(0, judges=2000).fit().params["jailed"],
    "more cases": court(0, cases=100).fit().params["jailed"],
}
print(pd.Series(larger).round(2).to_string())

# %% [markdown]
# Only more cases help. The bias comes from the share of a judge's rate that is the defendant's own
# case. More judges leave that share as it is, and so give a more precise estimate of the wrong
# number.
