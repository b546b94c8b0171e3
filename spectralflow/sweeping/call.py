"""`sweep`: checking the call, and seeing it through."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal

from ..checks import whole_number
from ..progress import Progress
from ..storage.atomic import PathLike
from .grid import Grid
from .ledger import Ledger
from .results import Outcome
from .worker import Parcel

if TYPE_CHECKING:
    import xarray as xr


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a sweep. `dataset` holds the cases that had finished."""

    dataset: "xr.Dataset"


def sweep(
    function: Callable[..., Any],
    grid: Mapping[str, Iterable[Any]],
    *,
    seeds: int | Iterable[int] | None = None,
    store: PathLike | None = None,
    if_changed: Literal["refuse", "keep", "recompute"] = "refuse",
    executor: Executor | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Call `function` on every combination of parameters, in parallel.

    Args:
        function: Takes the parameters by name. Returns a number, text, an array, a dict of those,
            an xarray object, or anything with `to_xarray()`, such as a solution.
        grid: The values of each parameter, as a list, or as a dict from labels to values.
        seeds: The values of a last parameter, `seed`. A number n means 0, …, n − 1.
        store: A folder that keeps each finished case, so that a rerun does only the others.
        if_changed: What to do with cases stored by a different function: "refuse" to go on,
            "keep" them as this function's own, or "recompute" them.
        executor: Any `concurrent.futures` executor or a Dask client. By default, local processes.
        workers: The number of local processes. By default, one for each core.
        progress: Whether long sweeps show a bar. By default they do in a terminal or a notebook.

    Returns:
        A Dataset with a dimension for each parameter. Its `failed` marks the cases that gave no
        result, and `failure` says why; a `RuntimeWarning` reports them too.
    """
    from .dispatch import Dispatch  # imports loky

    cases = Grid(grid, seeds)
    _check_signature(function, cases)
    if if_changed not in ("refuse", "keep", "recompute"):
        raise ValueError(f'if_changed must be "refuse", "keep" or "recompute", not {if_changed!r}')
    if workers is not None:
        workers = whole_number("workers", workers, at_least=1)
    parcel = Parcel(function)
    if executor is None:
        _check_sendable(parcel, cases)
    else:
        executor = _as_executor(executor, workers)

    ledger = Ledger(function, cases, store)
    ledger.load(if_changed)
    missing = [case for case in range(cases.size) if case not in ledger.results]
    bar, reused = Progress(len(missing), progress, "{n:.0f} of {total} cases"), len(ledger.results)

    def keep(case: int, outcome: Outcome) -> None:
        ledger.keep(case, outcome)
        bar.show(len(ledger.results) + len(ledger.failures) - reused)

    dispatch = Dispatch(parcel, cases, keep, ledger.notes)
    try:
        if missing and ledger.store:
            ledger.store.require_writable()
        if executor is not None:
            dispatch.on(executor, missing)
        elif missing:
            dispatch.locally(missing, workers)
        dataset = ledger.dataset()
    except KeyboardInterrupt:
        stop = SweepInterrupted(
            f"{len(ledger.results)} of {cases.size} cases are done, and in this error's `dataset`"
        )
        stop.dataset = ledger.dataset()
        for note in ledger.notes:
            stop.add_note(note)
        raise stop from None
    finally:
        bar.close()
    caller = sys._getframe(1)
    for note in ledger.notes:  # `warnings.warn` would be silent on a rerun from the same line
        warnings.warn_explicit(note, RuntimeWarning, caller.f_code.co_filename, caller.f_lineno)
    return dataset


def _check_signature(function: Callable[..., Any], grid: Grid) -> None:
    if not callable(function):
        raise TypeError(f"function must be a function, not {function!r}")
    try:
        inspect.signature(function, follow_wrapped=False).bind(**grid.arguments(0))
    except ValueError:  # some built-in functions have no signature
        return
    except TypeError as error:
        raise TypeError(f"function is called with {', '.join(grid.labels)}: {error}") from None


def _check_sendable(function: Parcel, grid: Grid) -> None:
    try:
        _ = function.pickled, Parcel(grid.values).pickled
    except Exception as error:
        raise TypeError(
            f"the function or the grid cannot be sent to other processes ({error}). Create such "
            "objects inside the function, or give a ThreadPoolExecutor as executor"
        ) from error


def _as_executor(given: Any, workers: int | None) -> Any:
    if workers is not None:
        raise ValueError("give either executor or workers, not both")
    if isinstance(given, type) or not hasattr(given, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor, not {given!r}")
    return given.get_executor() if hasattr(given, "get_executor") else given
