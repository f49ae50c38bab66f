"""One pass over the partitions of a Dask frame."""

from __future__ import annotations

import functools
import operator
import sys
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
    from dask.base import get_scheduler
    from dask.diagnostics import ProgressBar

    def folded(answers: list[Any]) -> Any:
        return functools.reduce(delayed(merge), answers)

    client: Any = getattr(get_scheduler(collections=[frame]), "__self__", None)
    is_distributed = hasattr(client, "scatter")
    # The task may hold large tables, of which each worker needs one copy.
    mapping = client.scatter([task], broadcast=True, hash=False)[0] if is_distributed else task
    level = [delayed(operator.call)(mapping, partition) for partition in frame.to_delayed()]
    while len(level) > 1:
        level = [folded(level[start : start + _RUN]) for start in range(0, len(level), _RUN)]
    if is_distributed:
        return _computed(client.compute(level[0]))
    with ProgressBar(minimum=_QUIET_SECONDS, out=sys.stderr):
        return level[0].compute()


def _computed(future: Any) -> Any:
    from distributed import progress, wait

    with suppress(TimeoutError):
        wait(future, _QUIET_SECONDS)
    if not future.done():
        with redirect_stdout(sys.stderr):
            progress(future, notebook=False, interval="1s")
        print(file=sys.stderr)
    return future.result()
