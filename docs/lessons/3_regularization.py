# %% [markdown]
# # 3. Ill-posedness and regularization
#
# An instrument predicts the broad shape of a function of x well, and its wiggles badly. The
# canonical correlations between the two splines say how badly. IV divides by them, so the weakest
# direction decides the variance. That is what makes the problem *ill-posed*.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np

import npiv_bilinear as nb

warnings.simplefilter("ignore", nb.PartialReachWarning)  # Low ranks are tried on purpose.
sample = nb.datasets.simulate("large_basis", n=2000)
model = sample.model()
results = model.fit()
ax = results.plot_singular_values()
order = np.arange(1, 11)
ax.plot(order, 0.7**order, "k:", label="population, 0.7 to the power j")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# Past the first few, the sample correlations are noise. Dividing by them gives a wild curve, and
# keeping too few gives a straight one. The default keeps those that a rank test tells from noise.

# %%
grid = np.linspace(-2, 2, 100)
_, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
for ax, rank in zip(axes, (1, results.diagnostics.rank, 10), strict=True):
    ax.plot(grid, model.fit(regularization=nb.Cutoff(rank)).predict({"x": grid}), label="estimate")
    ax.plot(grid, sample.design.curve(grid), "k--", label="truth")
    ax.set(title=f"rank {rank}", xlabel="x")
axes[0].legend(frameon=False)
plt.show()

# %% [markdown]
# ## A smooth target forgives much
#
# The target here is the mean effect of raising x by 0.5. It leans on the first directions alone,
# so it is stable over a wide range of ranks. Tikhonov regularization shrinks the weak directions
# in place of cutting them, and a large penalty shrinks the estimate toward zero.

# %%
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
shrunk = model.fit(regularization=nb.Tikhonov(0.02))
for ax, fit in zip(axes, (results, shrunk), strict=True):
    fit.plot_path(ax=ax).axhline(sample.truth, color="k", linestyle=":")
plt.show()

# %% [markdown]
# Putting the shrunken curve into the target, the *plug-in*, inherits its bias, and an error that
# takes the curve as known is far too small. The debiased estimate undoes most of the shrinkage.

# %%
print(f"truth {sample.truth:.3f}")
print(shrunk.compare().droplevel("target").round(3))

# %% [markdown]
# ## Exercises
#
# 1. Raise `n` to 20,000 and to 200,000. How many more directions does each tenfold rise buy?
#    Repeat with the design `"mildly_ill_posed"`.
# 2. Under `nb.Tikhonov(0.1)`, raise `iterations` from 1 to 5. What happens to the plug-in's bias,
#    and to the reach?
