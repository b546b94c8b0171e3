"""What a sweep has so far: results, failures, and notes that the user must see."""

from typing import TYPE_CHECKING

from ..storage.atomic import PathLike
from .fingerprint import fingerprint
from .gathering import gather, misfits
from .grid import Grid
from .results import Failure, Outcome, Result
from .store import Store

if TYPE_CHECKING:
    import xarray as xr

_LISTED = 5  # failures in the warning


class Ledger:
    def __init__(self, function: object, grid: Grid, folder: PathLike | None) -> None:
        self.store = None if folder is None else Store(folder)
        self.results: dict[int, Result] = {}
        self.failures: dict[int, Failure] = {}
        self.notes: list[str] = []
        self._grid, self._author = grid, fingerprint(function) if self.store else ""
        self._unstored: list[Exception] = []

    def load(self, if_changed: str) -> None:
        if self.store is None:
            return
        authors = {}
        for case in range(self._grid.size):
            stored = self.store.read(self._grid.identity(case))
            if stored and (stored[0] == self._author or if_changed != "recompute"):
                authors[case], self.results[case] = stored
        for case in misfits(self.results):  # these failed last time
            del self.results[case]
        foreign = [case for case in self.results if authors[case] != self._author]
        if if_changed == "keep":
            for case in foreign:
                self.keep(case, self.results[case])
        elif foreign:
            raise ValueError(
                f"{len(foreign)} of these results were stored in {self.store.folder} by a "
                "different function, or before it or a value that it uses changed. If they are "
                'still right, run once with if_changed="keep"; if not, with if_changed="recompute".'
            )

    def keep(self, case: int, outcome: Outcome) -> None:
        if isinstance(outcome, Failure):
            self.failures[case] = outcome
            return
        self.results[case] = outcome
        if self.store is not None:
            try:
                identity, description = self._grid.identity(case), self._grid.describe(case)
                self.store.write(identity, description, self._author, outcome)
            except Exception as error:  # a full disk must not cost the results in memory
                self._unstored.append(error)

    def dataset(self) -> "xr.Dataset":
        """Gather the results, and add notes on what is amiss."""
        failures = dict(sorted((self.failures | misfits(self.results)).items()))
        if self._unstored:
            self.notes.append(f"{len(self._unstored)} cases were not stored: {self._unstored[0]}")
        if failures:
            listed = list(failures.items())[:_LISTED]
            lines = [
                f"{len(failures)} of {self._grid.size} cases failed; see `failure` in the result.",
                *(f"  {self._grid.describe(case)}: {failure.message}" for case, failure in listed),
                listed[0][1].details,
            ]
            self.notes.append("\n".join(lines).rstrip())
        results = {case: result for case, result in self.results.items() if case not in failures}
        return gather(self._grid, results, failures)
