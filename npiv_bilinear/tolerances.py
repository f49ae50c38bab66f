"""Every numerical tolerance, with its reason. All are relative, so none depends on units.

Levels of tests and other statistical choices are not tolerances, and stand beside their rules.
"""

# Terms of a formula

# Two evaluations of one term agree to this share: sums taken in another order differ by far less.
SAME_TERM = 1e-9
# The same for values near zero, as a share of the largest, since a deviation from a mean cancels.
SAME_NEAR_ZERO = 1e-12

# Bases

# Values this close, as a share of their range, differ by rounding alone, as 0.1 + 0.2 and 0.3 do.
TIED_VALUES = 1e-12
# Many values this close, as a share of their spread, are one mass point that was computed in single
# precision.
ONE_HEAP = 1e-6
# Knots this close, as a share of their range, make the spline's own equations singular.
TIED_KNOTS = 1e-9
# Beside a mass point, knots nearer than this share of an even spacing leave a piece too short for
# the rows in it to fix its slope.
CROWDED_KNOTS = 0.25
# Eigenvalues of a kernel matrix below this share of the largest are rounding error.
KERNEL_RANK = 1e-12

# Derivatives and functionals

# The first step of a central difference, in standard deviations: the cube root of the machine's
# precision, which balances truncation against rounding.
FIRST_STEP = 1e-5
# A difference is accepted once twice the step changes it by less than this share.
DIFFERENCE_SETTLED = 1e-6
# The relative rounding error of a function's values, with room for a long chain of operations.
FUNCTION_ROUNDING = 1e-12
# A point this far, relatively, from a kink or a threshold is clear of rounding, and has the slope
# of that side to ten digits.
BESIDE = 1e-10
# A term that moves by more than this share of its range across a threshold jumps there.
JUMP_AT_THRESHOLD = 1e-6
# The same across one cell of a fine grid, where curvature leaves an error too.
JUMP_IN_CELL = 1e-4

# A functional is linear if it commutes with a sum to this share, which lets it use differences.
LINEARITY = 1e-6
# The relative rounding error in a value of h, which a functional with small steps magnifies.
BASIS_ROUNDING = 1e-14
# The step in h for the tangent of a nonlinear functional, in standard deviations of y. It is long
# enough to survive the rounding of a functional that takes differences itself.
TANGENT_STEP = 1e-4
# A combination of columns that stays this small, beside their own sizes, is zero but for rounding.
STILL_DIRECTION = 1e-10
# Over this longer step some rows cross any threshold in h, and Simpson's rule is still near exact.
JUMP_STEP = 0.02
# If the rule then misses this share of the change, the functional jumps. Kinks cost it far less.
JUMP = 0.1

# Absorbed effects

# The demeaning stops at this relative residual, near the best that its iteration can reach.
DEMEANING = 1e-11
# A column with less than this share of its spread left was spanned by the absorbed effects: a
# badly connected panel magnifies the residual above by up to 10,000.
LEFT_BY_EFFECTS = 1e-7
# A new row on which random null vectors of size 1 are within this of zero is determined. Their
# error in a badly connected panel is far less, and two are so small by chance once in 100 million.
UNLINKED = 1e-4
# The rounding error, as a share of a column's mean, that taking out the mean leaves.
LEFT_BY_MEAN = 1e-13

# Sums and their square root

# The error of a column of floats, as a share of its norm: a few hundred roundings.
ROUNDING = 1e-13
# A column that keeps less than this share of its norm has lost four digits in the sums.
SAFE_PIVOT = 1e-2
# A residual this small beside the terms it came from is as accurate as the data allow.
SETTLED = 1e-8
# Scaled by this share of those terms, a settled residual comes last in the pivoting.
SETTLED_SCALE = 1e-5
# The factorisation stops only at pivots far below rounding; whitening judges the others.
LEAST_PIVOT = 1e-20
# A vector that keeps less than this share of its squared norm is orthogonalised once more.
REORTHOGONALISE = 1e-4
# Sums over raw dummies may stand in for functions whose terms cancel by at most this factor.
MOST_CANCELLATION = 300
# A critical value moves in its fourth digit when the largest eigenvalue is off by this share.
LARGEST_EIGENVALUE = 1e-2

# Shift-share designs

# A sector's shares with less than this of their norm left are collinear with those before, as in R.
COLLINEAR_SHARES = 1e-7
# A sum of shares with less than this of its squares left is among the controls. Shares are often
# stored to three or four digits.
SPANNED_SHARES = 1e-6

# Zeros and ties

# A canonical correlation below this is a zero that rounding has moved.
ZERO_CORRELATION = 1e-9
# Two correlations this close leave the direction between them to rounding.
EQUAL_CORRELATIONS = 1e-10
# Closer than this, a derivative is more accurate than the divided difference that it replaces.
TIED = 1e-7
# A variance or eigenvalue this small beside the largest has fewer than four good digits.
SINGULAR = 1e-12
# A value this small beside the terms that were added to make it is taken for zero.
CANCELLED = 1e-9
# A function is zero if it is within this many times the rounding error of its columns.
VANISHING = 10
# A functional is determined if it is within this many times that error on every null function.
UNDETERMINED = 1e3
# A dummy with less than this share of its squared norm left is a combination of the others.
DEPENDENT_DUMMY = 1e-10
# A leverage this close to 1 means that the other rows say nothing.
FULL_LEVERAGE = 1e-9
# A distance this near the cutoff is within it, as on a grid whose spacing is the cutoff.
SAME_DISTANCE = 1e-10
# Two values that agree to eight digits are one value, computed in two ways.
SAME_VALUE = 1e-8
# Errors come from sums of squares, which keep fewer digits.
SAME_ERROR = 1e-6
# A central difference over this share of a standard error keeps about eight digits of the slope.
DIFFERENCE_STEP = 1e-4
