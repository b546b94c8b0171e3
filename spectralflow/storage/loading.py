"""`load`, which imports HDF5 only when it is called."""

from ..solution import Solution
from ..system import Flow
from .atomic import PathLike, as_path


def load(path: PathLike, *, flow: Flow | None = None) -> Solution:
    """The solution in a file that `Solution.save` or a checkpoint wrote. No code in it is run.

    It evaluates and plots by itself, except for what needs your own `Neuron` or `Loss`. For that,
    give the same `flow` again; one that does not match is refused.

    Raises:
        ValueError: The file is truncated, damaged, foreign or of a newer format.
    """
    from .files import read
    from .reunion import with_flow

    solution = read(as_path("path", path))
    return solution if flow is None else with_flow(solution, flow)
