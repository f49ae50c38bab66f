# %% [markdown]
# # 6. Ill-posedness and regularization
#
# An instrument sees a blurred image of the curve, and nonparametric IV has to undo the blur. Broad
# features survive blurring and fine ones nearly vanish, so restoring the fine ones magnifies noise.
# A problem of this kind is called **ill-posed**. This lesson shows how to hold the noise back, and
# how to remove most of the bias that this causes. Its last part uses matrix algebra.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import npiv_bilinear as nb

plt.style.use("tableau-colorblind10")
plt.rcParams.update({"font.size": 13, "lines.linewidth": 2})
plt.rcParams["figure.constrained_layout.use"] = True
# The fine features are weak on purpose, and we leave some of them out.
warnings.simplefilter("ignore", nb.WeakInstrumentWarning)
warnings.simplefilter("ignore", nb.PartialReachWarning)

# %% [markdown]
# ## How much of each wave survives
#
# Let $z$ be uniform between 0 and 1. Let $x$ be $z + 0.17\,v$, reflected back at 0 and at 1 so that
# it stays between them. The noise $v$ has variance 1, $e$ is standard normal, and
#
# $$y = h(x) + (v + e)/2,$$
#
# $$h(x) = \cos(\pi x) + 0.6\,\cos(2\pi x) + 0.4\,\cos(3\pi x).$$
#
# As the sieve we take the waves $\cos(j\pi x)$, for $j = 1, \dots, 8$. They suit this design,
# because the instrument sees each wave as the same wave, made fainter by a factor $\sigma_j$:
#
# $$E[\cos(j\pi x) \mid z] = \sigma_j\,\cos(j\pi z).$$
#
# So the problem splits into eight small IV problems. Wave $j$ has the first stage $\sigma_j$, and
# its coefficient in $h$ is its reduced form divided by $\sigma_j$. Any other sieve splits in the
# same way, into combinations of its columns that are called *directions*. The $\sigma_j$ are the
# **singular values** of the problem, also called its *canonical correlations*.
#
# How fast they fall depends on the noise. Put $c_j = (0.17\,j\pi)^2/2$. If $v$ is normal, then
# $\sigma_j = \exp(-c_j)$, and the problem is called *severely* ill-posed. If $v$ has the sharply
# peaked Laplace distribution, then $\sigma_j = 1/(1 + c_j)$, and it is *mildly* ill-posed.


# %%
def waves(x, count=8):
    return np.cos(np.pi * np.outer(x, np.arange(1, count + 1)))


def truth(x):
    return waves(x, 3) @ [1, 0.6, 0.4]


def draw(kind, n, seed):
    rng = np.random.default_rng(seed)
    z, e = rng.random(n), rng.normal(size=n)
    v = rng.normal(size=n) if kind == "severe" else rng.laplace(0, 0.5**0.5, n)
    x = np.arccos(np.cos(np.pi * (z + 0.17 * v))) / np.pi  # This reflects at 0 and 1.
    return pd.DataFrame({"y": truth(x) + (v + e) / 2, "x": x, "z": z})


formula = "y ~ [waves(x) ~ waves(z)]"
j = np.arange(1, 9)
c = (0.17 * j * np.pi) ** 2 / 2
population = {"severe": np.exp(-c), "mild": 1 / (1 + c)}

# %% alt="Singular values fall quickly to the level of noise in the severe design, and slowly in the mild one"
figure, axes = plt.subplots(1, 2, figsize=(10, 5), sharey=True)
for ax, kind in zip(axes, population, strict=True):
    model = nb.NPIV.from_formula(formula, draw(kind, 2000, seed=0))
    model.fit(regularization=nb.Cutoff()).plot_singular_values(ax=ax)
    ax.plot(j, population[kind], "k:", label="population")
    ax.set_title(kind)
    ax.get_legend().remove()
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# The first wave is seen about equally well in both designs. The sixth has a first stage of 0.16 in
# the mild design, and of 0.006 in the severe one. A sample of 2,000 cannot tell the latter from
# zero, so what it reports for the last few directions is mostly noise. These are the weak
# instruments of lesson 2, and a large sieve usually has some. The dashed line shows how large the
# first singular value would be if $z$ were unrelated to $x$.
#
# ## Leaving the weak directions out
#
# To **regularize** is to hold those directions back. The simplest way is a *cutoff*, which keeps
# the $k$ strongest and sets the rest to zero. The number $k$ is the *rank*. Here are the curves
# from 50 samples of the severe design, at three ranks.

# %%
grid = np.linspace(0, 1, 101)
samples = [draw("severe", 2000, seed) for seed in range(50)]
models = [nb.NPIV.from_formula(formula, data) for data in samples]
curves = {}
for rank in (1, 3, 6):
    fits = [model.fit(regularization=nb.Cutoff(rank)) for model in models]
    curves[rank] = np.array([fit.predict({"x": grid}) for fit in fits])

# %% alt="Fifty fitted curves: alike but wrong at rank 1, close to the truth at rank 3, and scattered at rank 6"
_, axes = plt.subplots(1, 3, figsize=(11, 4.2), sharey=True)
for ax, (rank, found) in zip(axes, curves.items(), strict=True):
    ax.plot(grid, found.T, "C0", alpha=0.3, linewidth=0.8)
    ax.plot(grid, truth(grid), "k--", linewidth=2, label="truth")
    ax.set(title=f"rank {rank}", xlabel="x", ylim=(-2.5, 3))
axes[0].set_ylabel("h(x)")
axes[0].legend(frameon=False)
plt.show()

# %% [markdown]
# At rank 1 the samples agree with each other and are all wrong, which is bias. At rank 6 they are
# right on average but scatter widely, which is variance. Rank 3 does best, since this truth has
# just three waves. In practice we do not know that, so `nb.Cutoff()` adds directions until a test
# cannot tell the remaining ones from noise. The directions that it keeps are the filled points
# of the first figure. Some lie below the dashed line, because that line is for the largest of
# eight chance correlations, and the test asks only about the few that remain. A formula with
# `spline` gets such a cutoff by default.
#
# ## Shrinking, and undoing the bias
#
# A gentler way is *Tikhonov* regularization, which is ridge regression for IV. It multiplies the
# estimate in direction $j$ by
#
# $$f_j = \frac{\sigma_j^2}{\sigma_j^2 + \lambda}.$$
#
# The penalty $\lambda$ hardly touches the strong directions, and nearly removes the weak ones.
# Move the slider to trade variance for bias. (A notebook shows every step.)

# %% alt="Twenty fitted curves and the truth. They scatter widely under a small penalty, and flatten under a large one" slider=true
for penalty in (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.5):
    fits = [model.fit(regularization=nb.Tikhonov(penalty)) for model in models[:20]]
    found = np.array([fit.predict({"x": grid}) for fit in fits])
    scatter = np.sqrt(found.var(axis=0, ddof=1).mean())
    error = np.sqrt(np.mean((found - truth(grid)) ** 2))
    _, ax = plt.subplots(figsize=(8, 4.2))
    ax.plot(grid, found.T, "C0", alpha=0.4, linewidth=0.8)
    ax.plot(grid, truth(grid), "k--", label="truth")
    ax.set(xlabel="x", ylabel="h(x)", ylim=(-2.5, 3))
    ax.set_title(f"λ = {penalty}: typical error {error:.2f}, scatter {scatter:.2f}")
    ax.legend(frameon=False, loc="upper right")
    plt.show()

# %% [markdown]
# Often we want one number from the curve, which we call the **target**. Ours will be the
# coefficient of the first wave, which says how much the curve falls overall. It is $E[a(x)\,h(x)]$
# with $a(x) = 2\cos(\pi x)$, and its true value is 1. The obvious estimate, the **plug-in**, puts
# the shrunken curve into that formula, and so it is shrunken too.
#
# The **debiased** estimate adds a correction. It finds a stand-in for $a(x)$: a function $g(z)$ of
# the instrument whose mean, given $x$, is close to $a(x)$. It then adds the mean of
# $g(z)\,(y - h(x))$. If shrinking has left part of the curve in the residual, this term picks it
# up. The plug-in loses the share $1 - f_j$ of direction $j$, and the corrected estimate loses only
# $(1 - f_j)^2$. The package adds two more terms, which we meet below. We take $\lambda = 0.05$, so
# that $f_1$ is 0.94.


# %%
def wave_model(wave, seed):
    data = draw("severe", 2000, seed)
    data["a"] = 2 * np.cos(wave * np.pi * data["x"])
    return nb.NPIV.from_formula(formula, data, targets=[nb.Mean(weight="a")])


def shrunken(wave, samples):
    models = [wave_model(wave, seed) for seed in range(samples)]
    fits = [model.fit(regularization=nb.Tikhonov(0.05)) for model in models]
    return pd.DataFrame([fit.compare()["estimate"].droplevel("target") for fit in fits])


estimates = shrunken(wave=1, samples=100)
print(estimates[["plugin", "debiased"]].agg(["mean", "std"]).round(3))

# %% alt="Histograms: the plug-in is centred below the truth, and the debiased estimate close to it"
_, ax = plt.subplots(figsize=(8, 4.5))
for name, label in {"plugin": "plug-in", "debiased": "debiased"}.items():
    ax.hist(estimates[name], np.linspace(0.84, 1.1, 27), alpha=0.6, label=label)
ax.axvline(1, color="k", linestyle="--", label="truth")
ax.set(xlabel="estimate of the target", ylabel="samples")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# The plug-in is too small by about 0.06, which is about twice its standard deviation. The
# debiased estimate scatters about as much, and has only about a fifth of the bias. A confidence
# interval needs a bias that is small beside the scatter.
#
# ## The six problems by hand
#
# The package's estimator, from Shen and others (2026), is built from six functions. We now compute
# them all. The method `matrices()` gives the outcome, the two sieves and the target as arrays.
# First make each sieve's columns uncorrelated, with a mean square of 1. A function is then a vector
# of coefficients, and three objects cover the whole problem.
#
# - The matrix $T$ holds the first stages. It turns a function of $x$ into its prediction from $z$,
#   and its transpose $T'$ turns a function of $z$ into its prediction from $x$.
# - The vector $r$ is the reduced form, the prediction of $y$ from $z$.
# - The vector $a$ is the target, whose value at a curve $h$ is $a'h$.

# %%
m = wave_model(wave=1, seed=0).matrices()
n = len(m.y)
phi, to_x = np.linalg.qr(m.X / np.sqrt(n))
psi, _ = np.linalg.qr(m.Z / np.sqrt(n))
T = psi.T @ phi
r = psi.T @ m.y / np.sqrt(n)
a = np.linalg.solve(to_x.T, m.targets.iloc[:, 0])

U, sigma, Vt = np.linalg.svd(T)
f = sigma**2 / (sigma**2 + 0.05)
f[0] = 1  # The first direction is the constant, which is never shrunk.
inverse = Vt.T @ np.diag(f / sigma) @ U.T  # The regularized inverse of T.

# %% [markdown]
# Two of the functions solve the main equations. The curve $h$ solves the **primary** equation
# $T h = r$, and the stand-in $g$ solves the **secondary** equation $T' g = a$. Neither need hold
# exactly (see lessons 3 and 7), so two more are their residuals, $r_\perp$ and $a_\perp$. The last
# two solve $T \alpha^h = g$ and $T' \alpha^g = h$. They measure how those residuals pass noise in
# $T$ on to the estimate, which is the noise in the weights that the textbook error ignored.
#
# The estimate is the plug-in, plus the correction, plus one term for each residual.

# %%
h, g = inverse @ r, inverse.T @ a
r_perp, a_perp = r - T @ h, a - T.T @ g
alpha_h, alpha_g = inverse @ g, inverse.T @ h

plug_in = a @ h
corrected = plug_in + g @ (r - T @ h)
debiased = corrected + r_perp @ (T @ alpha_h - g) + a_perp @ (T.T @ alpha_g - h)
print(f"by hand      {plug_in:.6f} {corrected:.6f} {debiased:.6f}")
packaged = estimates.iloc[0][["plugin", "doubly_robust", "debiased"]]
print("the package ", *(f"{value:.6f}" for value in packaged))

# %% [markdown]
# The package's name for the middle number is *doubly robust*. Here it has less bias than the
# debiased estimate, and that is no accident. Both equations have solutions in this design, so the
# residuals are only what the penalty left behind. The last two terms cannot tell that from a true
# residual, and each takes back the share $f (1 - f)^2$ of a direction. So the debiased estimate
# loses $(1 - f)^2 (1 + 2f)$, which is up to three times what the doubly robust one loses.
#
# That is the price of not assuming that the equations have solutions. When one has none, noise in
# $T$ moves the doubly robust estimate in a way that its standard error ignores, and the two terms
# remove that. If you are sure that both have solutions, `fit(assume_solvable="both")` leaves them
# out.
#
# ## Exercises
#
# 1. How many directions does `nb.Cutoff()` keep in each design, with 500, 5,000 and 50,000 rows?
#    Use 20 waves, so that the sieve is not the limit.
# 2. Redo the calculation by hand with a cutoff at rank 3. Why are the three estimates now equal?
#    Does that mean that a cutoff has no bias?
# 3. Make the target the coefficient of the third wave, which is 0.4. Does debiasing still work?
#
# ## Solutions
#
# ### 1. What more data buys

# %%
wide = "y ~ [waves(x, 20) ~ waves(z, 20)]"
ranks = pd.DataFrame(index=[500, 5000, 50_000], columns=["severe", "mild"])
for size in ranks.index:
    for kind in ranks:
        model = nb.NPIV.from_formula(wide, draw(kind, size, 0))
        ranks.loc[size, kind] = model.fit(regularization=nb.Cutoff()).diagnostics.rank
print(ranks)

# %% [markdown]
# The noise in a singular value shrinks like $n^{-1/2}$. In the severe design the singular values
# fall so fast that a hundred times the data buys only one or two more directions. In the mild one
# it buys ten or more. When a problem is severely ill-posed, no realistic sample shows fine detail.
#
# ### 2. A cutoff by hand

# %%
kept = np.arange(len(sigma)) <= 3  # The constant and three directions.
cut_inverse = Vt.T @ np.diag(kept / sigma) @ U.T
h_cut, g_cut = cut_inverse @ r, cut_inverse.T @ a
terms = [
    g_cut @ (r - T @ h_cut),
    (r - T @ h_cut) @ (T @ cut_inverse @ g_cut - g_cut),
    (a - T.T @ g_cut) @ (T.T @ cut_inverse.T @ h_cut - h_cut),
]
print(f"plug-in {a @ h_cut:.6f}; the other terms are zero: {np.allclose(terms, 0)}")

# %% [markdown]
# Under a cutoff each $f_j$ is 0 or 1. A direction that is kept is not shrunk, so it leaves nothing
# to correct. A direction that is dropped is missing from $g$ as well, so the correction cannot see
# it. Whatever the true curve has in the dropped directions is simply lost, and if the target
# depends on it, that is a bias. The next lesson is about that lost part.
#
# ### 3. A target in a weak direction

# %%
third = shrunken(wave=3, samples=30)[["plugin", "doubly_robust", "debiased"]].mean()
print(third.round(2).to_string())

# %% [markdown]
# Hardly. Here $\sigma_3 = 0.28$, so $f_3 = 0.61$, and the plug-in gives about 0.24. The doubly
# robust estimate does best, as we saw above. The debiased one loses the share $(1 - f)^2 (1 + 2f)$.
# That is tiny when $f$ is near 1, but here it is a third. Debiasing makes a small bias negligible,
# and it cannot rescue a target that lies where the instrument is weak beside the penalty.
