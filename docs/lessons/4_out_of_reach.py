# %% [markdown]
# # 4. When the instruments cannot reach the target
#
# A binary instrument gives one equation, and one equation cannot determine a curve. The package
# still returns a number: the part of the target that the instruments reach, with the rest counted
# as zero. To see what that means, give Card's men a wage that rises by exactly 0.1 a year.

# %%
import warnings

import matplotlib.pyplot as plt

import npiv_bilinear as nb

warnings.simplefilter("ignore", nb.PartialReachWarning)  # The summary says the same.
card = nb.datasets.load("card")
exact = card.assign(lwage=0.1 * card["educ"])
formula = "lwage ~ black + [spline(educ) ~ nearc4]"
model = nb.NPIV.from_formula(formula, exact, targets=[nb.AverageDerivative("educ")])
results = model.fit()
print(results.to_frame().round(3))

# %% [markdown]
# There is no noise, and yet the answer is not 0.1. The row is marked *partial*. The left panel
# shows the weights that the estimate puts on each year's slope, against those that an average slope
# asks for. Their total is not 1. The right panel shows the part of the target that is missed.

# %%
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
results.plot_implied_weights(ax=axes[0])
results.plot_secondary_residual(ax=axes[1])
plt.show()

# %% [markdown]
# ## Two ways on
#
# One is to assume something. The *linear completion* takes the missed part from linear IV, and so
# returns a linear truth exactly. It does nothing for a missed part that is not linear.

# %%
print(model.fit(baseline="linear").params)

# %% [markdown]
# The other is to bound what is unseen. If the part of the wage curve that the instrument cannot see
# has a root mean square of at most M, the interval widens in proportion to M. On the real wages:

# %%
real = nb.NPIV.from_formula(formula, card, targets=[nb.AverageDerivative("educ")]).fit()
print(real.summary())
real.plot_sensitivity()
plt.show()

# %% [markdown]
# Whether the breakdown value is large is a question about wages, and not about statistics.
#
# ## Exercises
#
# 1. Replace `nearc4` by `spline(fatheduc) + spline(motheduc)`. What happens to the reach?
# 2. Draw `nb.datasets.simulate("out_of_reach")`. Compare the estimate and its linear completion
#    with `truth`. What is the least bound at which `sensitivity` covers it?
