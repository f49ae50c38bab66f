"""One pass over the partitions of a Dask frame."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import pandas as pd

# Answers are merged one after another in runs of this many, so that few are held at once.
_RUN = 16
# A pass that takes more seconds than this shows its progress.
_QUIET_SECONDS = 3


def over_partitions(frame: Any, task: Callable[[pd.DataFrame], Any], merge: Callable) -> Any:
    """Map and reduce."""
    from dask import delayed

    def folded(answers: list[Any]) -> Any:
        total = answers[0]
        for answer in answers[1:]:
            total = delayed(operator.call)(merging, total, answer)
        return total

    # As tasks of their own, the functions and their tables are sent to each worker once.
    mapping, merging = (delayed(lambda own=own: own)() for own in (task, merge))
    level = [delayed(operator.call)(mapping, partition) for partition in frame.to_delayed()]
    while len(level) > 1:
        level = [folded(level[start : start + _RUN]) for start in range(0, len(level), _RUN)]
    return _computed(level[0])


def _computed(answer: Any) -> Any:
    from dask.base import get_scheduler
    from dask.diagnostics import ProgressBar

    client = getattr(get_scheduler(collections=[answer]), "__self__", None)
    if not hasattr(client, "compute"):
        with ProgressBar(minimum=_QUIET_SECONDS, out=sys.stderr):
            return answer.compute()
    from distributed import progress, wait

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.compute(answer)  # type: ignore[union-attr]
    with suppress(TimeoutError):
        wait(future, _QUIET_SECONDS)
    if not future.done():
        with redirect_stdout(sys.stderr):
            progress(future, notebook=False, interval="1s")
        print(file=sys.stderr)
    return future.result()
