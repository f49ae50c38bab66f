# %% [markdown]
# # 5. Proximal causal inference
#
# A hidden confounder u drives both a treatment a and an outcome y. We see two noisy measures of u.
# One, z, may affect the treatment but not the outcome. The other, w, is affected by neither a
# nor z. Controlling for w leaves part of the confounding in. Instrumenting w with z removes it.

# %%
import warnings

import matplotlib.pyplot as plt

import npiv_bilinear as nb

warnings.simplefilter("ignore", nb.NPIVWarning)  # The tables carry the same marks.
sample = nb.datasets.simulate("proximal", n=5000)
data = sample.data
means = data.groupby("a")["y"].mean()
print(f"truth {sample.truth}; difference in means {means[1] - means[0]:.2f}")

roles = {"outcome": "y", "treatment": "a", "treatment_proxies": "z", "outcome_proxies": "w"}
linear = nb.proximal(data, **roles)
sieve = nb.proximal(data, form="sieve", **roles)
print(nb.summary_table({"linear": linear, "sieve": sieve}))

# %% [markdown]
# Both are IV models, and `model.formula` shows them. The sieve form lets the *bridge function*
# h(w, a) bend, and differ between the treated and the untreated. In the comparison, OLS is the
# regression that merely controls for w.

# %%
print(linear.model.formula, sieve.model.formula, sep="\n")
sieve.plot_compare().axvline(sample.truth, color="k", linestyle=":")
plt.show()

# %% [markdown]
# ## Weak proxies
#
# Proxies are instruments, and can be weak like any other. With noisier ones, few directions of
# the bridge stand out from noise. The effect is then marked partial, and its interval should not
# be read as causal.

# %%
weak = nb.proximal(nb.datasets.simulate("weak_proxies", n=1000).data, form="sieve", **roles)
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
sieve.plot_singular_values(ax=axes[0]).set_title("good proxies")
weak.plot_singular_values(ax=axes[1]).set_title("weak proxies")
plt.show()
print(weak.summary())

# %% [markdown]
# ## Exercises
#
# 1. Swap the roles of z and w. Here z is moved by the treatment: which assumption now fails, and
#    does any diagnostic notice?
# 2. With `sieve.model.formula` and `nb.Contrast({"a": 1}, {"a": 0}, where=...)`, estimate the
#    effect where w is above its median. Why is that not the effect for people with a high u?
