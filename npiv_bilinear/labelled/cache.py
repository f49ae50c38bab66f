"""Values that take a pass over the rows, each computed once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..blocks import T
from ..covariance.statistics import Pending
from ..estimation import Estimation

Computation = Callable[[Estimation], Pending[T]]


class Cache:
    """The value of each computation for one fit. They outlive the rows."""

    def __init__(self) -> None:
        self._values: dict[Computation[Any], Any] = {}

    def fill(self, run: Estimation, computations: Sequence[Computation[Any]]) -> Pending[None]:
        """Those that are missing, for a pass that they can share with others."""
        missing = [each for each in computations if each not in self._values]
        pending = Pending.all([each(run) for each in missing])
        return pending.then(lambda values: self._values.update(zip(missing, values, strict=True)))

    def get(self, run: Estimation, wanted: Computation[T], *also: Computation[Any]) -> T:
        """If `wanted` takes a pass, that serves the others too."""
        if wanted not in self._values:
            run.covariance.run(self.fill(run, [wanted, *also]))
        return self._values[wanted]
