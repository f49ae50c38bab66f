"""Every numerical tolerance of formulas and data, each with its reason."""

# Two evaluations of one term agree to this share: sums taken in another order differ by far less.
SAME_VALUE = 1e-9
# The same for values near zero, as a share of the largest, since a deviation from a mean cancels.
SAME_NEAR_ZERO = 1e-12

# Values this close, as a share of their range, differ by rounding alone, as 0.1 + 0.2 and 0.3 do.
TIED_VALUES = 1e-12
# Knots this close, as a share of their range, make the spline's own equations singular.
TIED_KNOTS = 1e-9
# Beside a mass point, knots nearer than this share of an even spacing leave a piece too short for
# the rows in it to fix its slope.
CROWDED_KNOTS = 0.25
# Eigenvalues of a kernel matrix below this share of the largest are rounding error.
KERNEL_RANK = 1e-12

# The first step of a central difference, in standard deviations: the cube root of the machine's
# precision, which balances truncation against rounding.
DIFFERENCE_STEP = 1e-5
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

# The demeaning stops at this relative residual, near the best that its iteration can reach.
DEMEANING = 1e-11
# A column with less than this share of its spread left was spanned by the absorbed effects: a
# badly connected panel magnifies the residual above by up to 10,000.
LEFT_BY_EFFECTS = 1e-7
# The rounding error, as a share of a column's mean, that taking out the mean leaves.
LEFT_BY_MEAN = 1e-13
