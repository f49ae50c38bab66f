"""Every numerical tolerance, with its reason. All are relative, so none depends on units.

Levels of tests and other statistical choices are not tolerances, and stand beside their rules.
"""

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
# Two values that agree to eight digits are one value, computed in two ways.
SAME_VALUE = 1e-8
# Errors come from sums of squares, which keep fewer digits.
SAME_ERROR = 1e-6
