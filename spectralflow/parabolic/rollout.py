"""The terminal loss of Deep BSDE on a batch of paths, and its adjoint."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spectralflow_kernels import paths
from spectralflow_kernels.controls import Batch
from spectralflow_kernels.normals import normals

from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..checks import drop_column_axis, require_memory
from ..errors import SolveError
from ..hot_calls import hot_call
from ..network.network import Network
from ..randomness import new_key
from .controls import Controls
from .source import Along, Arguments, Result, first_fault

if TYPE_CHECKING:
    from .objective import ParabolicPDE

_STEP_BYTES = 640 * 2**10  # of a batch: few enough for the caches, and enough to repay calls of h
_MOST_BYTES = 2**27


class _Paths(NamedTuple):
    """A batch's part in a draw."""

    key: int
    sign_key: int
    before: int
    starts: Array


class _Room(NamedTuple):
    """The arrays for one number of paths."""

    batch: Batch
    without_z: Batch
    framing: paths.Framing
    x: Array
    y: Array
    h: Array
    pulls: Array
    at: Along  # the arguments of h
    nudged_u: Along
    nudged_z: Along


class Rollout:
    """Takes n paths through the layers, in batches that stay in cache between the two passes."""

    def __init__(self, pde: "ParabolicPDE", network: Network, n: int) -> None:
        if not isinstance(network, Controls):
            raise TypeError("ParabolicPDE needs the model sf.DeepBSDE")
        require_memory(f"{n:,} paths", 3 * n * pde.inputs, "Lower batch or evaluation_size.")
        self._pde, self._controls, self._n, steps = pde, network, n, network.steps
        self._dt, self._sizes = pde.horizon / steps, pde._units.sizes(steps)
        self._layers, self._frames = network.layers(pde._z_units(steps)), pde._units.frames(steps)
        d, k = pde.inputs, pde.outputs
        each = 16 * d + 20 * k + network.kept_bytes + 64
        # A batch should also repay reading the weights, whose size grows with d + k.
        wanted = max(_STEP_BYTES // each, 2 * min(d + k, 128))
        most = max(min(wanted, _MOST_BYTES // (steps * each)), min(d + k, 96))
        size = min(n, round_up(math.ceil(n / math.ceil(n / most)), 2))
        floats = 2 * size * (steps + 1) * each / 8
        require_memory(f"{network.packing.neurons:,} neurons on these paths", floats, "Use fewer.")
        self._starts = range(0, n, size)
        self._rooms = {count: self._room(count) for count in {size, n - self._starts[-1]}}

    def _room(self, n: int) -> _Room:
        pde, steps = self._pde, self._controls.steps
        x, (z, nudged) = (
            aligned_zeros(steps + 1, n, pde.inputs),
            aligned_zeros(2, steps, n, pde.outputs),
        )
        y, gains, h, u = (np.zeros((steps + extra, n)) for extra in (1, 1, 0, 0))
        hidden = self._controls.activations(n)
        inputs = np.ones((steps, n, pde.inputs + 1), self._controls.packing.dtype)
        draws, directions = np.empty(z.shape, np.float32), np.empty_like(z[:1])
        batch = Batch(inputs, draws, z, nudged, directions, gains, *hidden)
        without_z = batch._replace(z=z[:0], nudged=z[:0], directions=z[:0])
        at = Arguments(np.arange(steps, dtype=np.float64) * self._dt, x[:-1], y[:-1], z)
        others = Along(at._replace(u=u)), Along(at._replace(z=nudged))
        return _Room(
            batch,
            without_z,
            paths.Framing(*self._frames, inputs),
            x,
            y,
            h,
            np.zeros((2, steps + 1, n)),
            Along(at),
            *others,
        )

    def _batches(self, rng: np.random.Generator) -> list[_Paths]:
        key, starts = new_key(rng), self._pde._diffusion.starts(rng, self._n)
        sign_key, size = new_key(rng), self._starts.step
        return [_Paths(key, sign_key, i, starts[i : i + size]) for i in self._starts]

    def _trying(self, job: Callable[..., Result], *arguments: Any) -> Result:
        source = self._pde._source
        return source.trying(job, *arguments) if source else job(*arguments)

    def _advance(self, w: FloatArray, own: _Paths, nudge: float) -> tuple[Array, float]:
        """The misses Y_T − g(X_T), and the sum of their squares."""
        pde, room = self._pde, self._rooms[len(own.starts)]
        batch, y, h, uses = room.batch, room.y, room.h, pde._source.uses if pde._source else ()
        pde._diffusion.walk(
            own.key, own.before, 0.0, self._dt, own.starts, room.x, batch.normals, room.framing,
            only_ends="x" not in uses,
        )  # fmt: skip
        if nudge:
            normals(own.sign_key, own.before, batch.directions, 0, len(own.starts))
            np.copysign(1.0, batch.directions, out=batch.directions)
        else:
            batch = room.without_z._replace(z=batch.z) if "z" in uses else room.without_z
        self._controls.advance(self._layers, batch, w, nudge)
        y[0] = pde._units.level + self._sizes[0] * batch.gains[-1]
        if pde._source:
            pde._source.advance(room.at, y, h, batch.gains, self._dt)
        else:
            paths.advance_value(y, h, batch.gains, self._dt, 0, h.reshape(-1))
        ends = drop_column_axis(room.x[-1])
        misses = y[-1] - hot_call(pde._terminal, len(ends), ends.copy())
        if not (summed := float(np.dot(misses, misses))) < math.inf:
            pde._terminal(ends)  # to name any fault of its own
        return misses, summed

    def _pull(self, room: _Room, misses: Array) -> None:
        """Fill in the loss's derivatives in the gains, in the last layer's output, and in h."""
        source, slopes = self._pde._source, room.h
        if source and "u" in source.uses:
            u = room.nudged_u.at.u
            paths.nudge_values(room.y, self._sizes, source.function.rounding, u)
            slopes = source.values(room.nudged_u) - room.h
            slopes /= u - room.at.at.u
        elif source:
            slopes = np.zeros_like(slopes)
        paths.retreat_values(misses, slopes, self._dt, room.pulls)
        room.pulls[0, -1] *= self._sizes[0]

    def _with_slopes_in_z(self, room: _Room, nudge: float, exact: bool) -> Batch:
        """The batch with directions, which times the pulls on h are the loss's derivatives in Z.

        With random signs v for each path, ∂h/∂z is replaced by (v·∂h/∂z)·v, its equal on
        average. That takes one call of h instead of k.
        """
        source, batch = self._pde._source, room.batch
        if not (source and nudge):
            return room.without_z
        sizes = nudge * self._layers.units[:, None]
        if not exact:
            room.pulls[1, :-1] *= (source.values(room.nudged_z) - room.h) / sizes
            return batch
        slopes = np.empty_like(batch.z)
        for axis in range(batch.z.shape[2]):
            batch.nudged[:] = batch.z
            batch.nudged[..., axis] += sizes
            slopes[..., axis] = (source.values(room.nudged_z) - room.h) / sizes
        return batch._replace(directions=slopes)

    def loss(self, w: FloatArray, rng: np.random.Generator) -> float:
        """E(Y_T − g(X_T))², which is infinite where Y is lost."""
        with np.errstate(all="ignore"):
            summed = sum(self._trying(self._advance, w, own, 0.0)[1] for own in self._batches(rng))
        return summed / self._n if summed < math.inf else math.inf

    def gradient(
        self, w: FloatArray, rng: np.random.Generator, *, exact: bool = False
    ) -> tuple[float, FloatArray]:
        """The loss on the same paths, and its gradient: `exact`, or else without bias."""
        summed = 0.0
        with np.errstate(all="ignore"):
            for own in self._batches(rng):
                squares, batch, pulls = self._trying(self._both_ways, w, own, exact)
                summed += squares
                rows = self._controls.retreat(
                    self._layers, batch, w, pulls, 1 / self._n, own.before > 0
                )
        return summed / self._n, rows

    def _both_ways(self, w: FloatArray, own: _Paths, exact: bool) -> tuple[float, Batch, Array]:
        """The summed loss, and what the layers need for its gradient."""
        source, room, nudge = self._pde._source, self._rooms[len(own.starts)], 0.0
        if source and "z" in source.uses:  # the step of a difference, in the units of Z
            nudge = math.sqrt(source.function.rounding / self._pde.outputs)
        misses, squares = self._advance(w, own, nudge)
        if not squares < math.inf and (fault := first_fault(room.at.at, room.h)):
            raise SolveError(
                f"source {fault}. Define it there too; or if that is far from the "
                "solution, the run diverged, so give a smaller dt or more steps."
            )
        self._pull(room, misses)
        return squares, self._with_slopes_in_z(room, nudge, exact), room.pulls
