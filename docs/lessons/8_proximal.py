# %% [markdown]
# # 8. Proximal causal inference
#
# Sometimes there is no instrument for a treatment, but there are noisy measures of what confounds
# it. Doctors treat the sicker patients, and we see test results but not the sickness itself.
# Controlling for a noisy measure removes only part of the bias. This lesson shows that with *two*
# measures, one can serve as an instrument for the other, and everything in this course applies.
# The idea is that of Miao, Geng and Tchetgen Tchetgen (2018).

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
# Some proxies are weak on purpose, and we count the partial fits below.
warnings.simplefilter("ignore", nb.PartialReachWarning)
warnings.simplefilter("ignore", nb.WeakInstrumentWarning)

# %% [markdown]
# ## A hidden confounder and two proxies
#
# The confounder $u$ is standard normal, and we never see it. A person gets the treatment ($a = 1$)
# with probability $1/(1 + \exp(-u))$. With independent standard normal errors $e_1$, $e_2$ and
# $e_3$, the outcome and the two **proxies** are
#
# $$y = a\,(1 + u/2) + u + 0.4\,u^2 + e_1/2,$$
#
# $$z = u + 0.3\,a + 0.7\,e_2,$$
#
# $$w = u + 0.7\,e_3.$$
#
# The effect of the treatment is $1 + u/2$, so its average is 1. The proxies have different roles.
#
# - The *treatment proxy* $z$ may be linked to the treatment in any way. But once $u$ and $a$ are
#   given, it must say nothing about the outcome.
# - The *outcome proxy* $w$ may be linked to the outcome. But once $u$ is given, it must be
#   unrelated to both the treatment and $z$.
#
# In the diagram each arrow is a direct effect. The method rests on the arrows that are missing.

# %% alt="A diagram: the confounder u points to both proxies, the treatment and the outcome, and the treatment to z and y"
places = {"u": (1.5, 1), "z": (0, 0.6), "a": (1, 0), "y": (2, 0), "w": (3, 0.6)}
names = [
    "hidden confounder",
    "treatment proxy",
    "treatment",
    "outcome",
    "outcome proxy",
]
arrow = {
    "arrowstyle": "-|>",
    "linewidth": 2,
    "color": "k",
    "shrinkA": 24,
    "shrinkB": 24,
}

_, ax = plt.subplots(figsize=(8, 4))
for (letter, (left, up)), name in zip(places.items(), names, strict=True):
    ax.scatter(left, up, s=1500, color="C2" if letter == "u" else "C4")
    ax.text(left, up, f"${letter}$", size=20, ha="center", va="center")
    ax.text(left, up + (0.17 if up else -0.22), name, ha="center")
for cause, effect in ("uz", "ua", "uy", "uw", "az", "ay"):
    ax.annotate("", places[effect], places[cause], arrowprops=arrow)
ax.set(xlim=(-0.6, 3.6), ylim=(-0.3, 1.3))
ax.set_axis_off()
plt.show()

# %% [markdown]
# ## Why controlling fails, and instrumenting works
#
# Take a simpler case first, in which $y = \tau a + u + e_1$. We cannot control for $u$, so we
# substitute $u = w - 0.7\,e_3$:
#
# $$y = \tau a + w + (e_1 - 0.7\,e_3).$$
#
# The error now contains $e_3$, which is part of $w$. So $w$ is endogenous. OLS gives it too small a
# coefficient, and credits the treatment with the confounding that is left over. But the error is
# unrelated to $a$ and to $z$, and $z$ is correlated with $w$ through $u$. So $z$ is a valid
# instrument **for $w$**, and the treatment is an ordinary control.
#
# In general we look for a function $h(w, a)$, called the **bridge**, that satisfies
#
# $$E[y - h(w, a) \mid z, a] = 0.$$
#
# This is the equation of lesson 5. If $z$ is rich enough to reflect all the variation in $u$, which
# is completeness again, the bridge has the same mean as the outcome at each value of $u$ and $a$.
# The average effect is then the mean of $h(w, 1) - h(w, 0)$. The function `nb.proximal` writes the
# formula and that target.

# %%
roles = {
    "outcome": "y",
    "treatment": "a",
    "treatment_proxies": "z",
    "outcome_proxies": "w",
}
data = nb.datasets.simulate("proximal", n=2000).data
for form in ("linear", "sieve"):
    res = nb.proximal(data, form=form, **roles)
    print(f"{res.params.iloc[0]:.2f} ({res.bse.iloc[0]:.2f})  {res.model.formula}")

# %% [markdown]
# The linear form fits one line in $w$ for the treated and another for the untreated. The sieve form
# lets both bend. One sample cannot show a bias, so we draw many, and set the sieve form beside two
# regressions.


# %%
def experiment(design, samples=80):
    rows = []
    for seed in range(samples):
        data = nb.datasets.simulate(design, n=2000, seed=seed).data
        res = nb.proximal(data, form="sieve", **roles)
        wald, default = res.conf_int(method="wald").iloc[0], res.conf_int().iloc[0]
        rows.append(
            {
                "no controls": data.groupby("a")["y"].mean().diff().iloc[1],
                "controlling for w": smf.ols("y ~ a + w", data).fit().params["a"],
                "proximal": res.params.iloc[0],
                "marked partial": res.diagnostics.partial.iloc[0],
                "Wald covers 1": wald[0] <= 1 <= wald[1],
                "default covers 1": default[0] <= 1 <= default[1],
            }
        )
    return pd.DataFrame(rows)


good = experiment("proximal")
print(good.mean().round(2).to_string())


# %% alt="Histograms with good proxies: the proximal estimate centres on the truth, and the regressions lie above it"
def show(runs, title):
    _, ax = plt.subplots(figsize=(9, 4.2))
    for name in ("proximal", "controlling for w", "no controls"):
        ax.hist(runs[name], np.linspace(0.6, 2.4, 61), alpha=0.7, label=name)
    ax.axvline(1, color="k", linestyle="--", label="truth")
    ax.set(xlabel="estimate of the average effect", ylabel="samples", title=title)
    ax.figure.legend(frameon=False, loc="outside lower center", ncols=4)
    plt.show()


show(good, "Good proxies")

# %% [markdown]
# The raw difference between the treated and the untreated is about twice the true effect.
# Controlling for $w$ removes about 60% of that bias. The proximal estimate centres near the
# truth, and both of its intervals cover the truth about 95% of the time.
#
# ## Weak proxies
#
# Proxies are instruments, so they can be weak. We raise the noise in both from 0.7 to 2, and change
# nothing else.

# %%
weak = experiment("weak_proxies")
print(weak.mean().round(2).to_string())

# %% alt="Histograms with weak proxies: all three estimates lie above the truth, and the proximal one least"
show(weak, "Weak proxies")

# %% [markdown]
# Now the proximal estimate is biased too, with a mean of about 1.3. The cutoff keeps only a few
# directions of the bridge, which are themselves poorly estimated, and it counts the rest as zero.
# Part of the confounding is therefore never removed. This is the problem of lesson 7, and nearly
# every fit is marked partial. The Wald interval misses about half the time. The default interval
# does much better, but its assumption is no guarantee, so take the mark seriously.
#
# ## Exercises
#
# 1. Swap the roles of $z$ and $w$. Which assumption fails? Work out the bias in the simpler case,
#    and see whether the test of the primary equation (Hansen's test, in lesson 3) notices.
# 2. We would like the effect among people with $w > 0$. Estimate the mean of $h(w, 1) - h(w, 0)$
#    over them, with `nb.Contrast({"a": 1}, {"a": 0}, where=...)`. Compare it with their true
#    average effect, which is $1 + E[u \mid w > 0]/2$.
# 3. With the weak proxies, try the linear form. Why does it do better than the sieve?
#
# ## Solutions
#
# ### 1. The wrong roles
#
# The treatment moves $z$, so $z$ cannot be the outcome proxy. In the simpler case we would now
# substitute $u = z - 0.3\,a - 0.7\,e_2$, and the coefficient of $a$ would become $\tau - 0.3$. In
# the full design the outcome of the treated rises faster with $u$, so the bias is a little larger.

# %%
swapped_roles = roles | {"treatment_proxies": "w", "outcome_proxies": "z"}
rows = []
for seed in range(40):
    sample = nb.datasets.simulate("proximal", n=5000, seed=seed)
    res = nb.proximal(sample.data, form="sieve", **swapped_roles)
    rows.append([res.params.iloc[0], res.diagnostics.primary.pvalue < 0.05])
swapped = pd.DataFrame(rows, columns=["estimate", "test rejects"]).mean()
print(swapped.round(2).to_string())

# %% [markdown]
# The estimate is about 0.6, and the test seldom rejects. A function that solves the equation still
# exists, so there is nothing for the test to find. The roles must come from what you know about how
# the data arose.
#
# ### 2. A subgroup
#
# The variance of $w$ is 1.49, so $E[u \mid w] = w/1.49$, and $E[w \mid w > 0] = 0.974$. The true
# effect in the subgroup is therefore 1.33.

# %%
large = nb.datasets.simulate("proximal", n=100_000).data
subgroup = nb.Contrast({"a": 1}, {"a": 0}, where=large["w"] > 0)
bridge = "y ~ a + [w + I(w**2) + a:w ~ z + I(z**2) + a:z + a:I(z**2)]"
contrast = nb.NPIV.from_formula(bridge, large, targets=[subgroup]).fit()
print(contrast.to_frame()[["estimate", "lower", "upper"]].round(2))

# %% [markdown]
# The interval leaves out 1.33. The formula has the exact form of the bridge, in which
# $h(w, 1) - h(w, 0) = 1 + w/2$, so the estimate converges to 1.49. The contrast $1 + w/2$ matches
# the effect $1 + u/2$ only when the noise in $w$ averages to zero, and choosing people by $w$
# favours those with positive noise. So this number is not their causal effect. Define subgroups by
# covariates, and not by the outcome proxy.
#
# ### 3. A line with weak proxies

# %%
noisy = [nb.datasets.simulate("weak_proxies", 2000, seed).data for seed in range(80)]
lines = [nb.proximal(data, form="linear", **roles) for data in noisy]
linear = pd.Series([line.params.iloc[0] for line in lines])
print(linear.agg(["mean", "std"]).round(2).to_string())

# %% [markdown]
# Its mean is close to 1. It has only two directions, and neither is cut. The linear form is also
# lucky here. The true bridge has a term in $w^2$, which the linear form omits, but this design
# is symmetric: $u^2$ has the same mean among the treated and the untreated, so it confounds
# nothing. A line buys precision with an assumption, which is the trade that this whole course has
# been about.
