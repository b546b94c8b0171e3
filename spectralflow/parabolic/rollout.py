"""The terminal loss of Deep BSDE on a batch of paths, and its adjoint."""

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from spectralflow_kernels import paths
from spectralflow_kernels.normals import normals

from ..arrays import Array, FloatArray
from ..checks import drop_column_axis, require_memory
from ..errors import SolveError
from ..network.network import Network
from ..randomness import new_key
from .diffusion import over_paths
from .model import Controls
from .source import Arguments, first_fault

if TYPE_CHECKING:
    from .objective import ParabolicPDE


class Rollout:
    """Takes n paths through the layers, a tape's worth at a time."""

    def __init__(self, pde: "ParabolicPDE", network: Network, n: int) -> None:
        if not isinstance(network, Controls):
            raise TypeError("ParabolicPDE needs the model sf.DeepBSDE")
        require_memory(f"{n:,} paths", 3 * n * pde.inputs, "Lower batch or evaluation_size.")
        self._pde, self._stack, self._n, self._steps = pde, network.stack, n, network.steps
        self._dt = pde.horizon / network.steps
        self._times = np.arange(network.steps, dtype=np.float64) * self._dt
        self._frames = pde._units.frames(network.steps)
        self._sizes, self._z_units = pde._units.sizes(network.steps), pde._z_units(network.steps)
        self._parts = network.stack.batches(n)
        size = (network.steps + 1) * self._parts[0].stop
        self._room = [np.empty(size * width) for width in (pde.inputs, pde.outputs, pde.outputs)]
        self._arrays = cache(self._views)
        steps, stack = network.steps, network.stack
        self._inputs, self._outputs = (stack.values(stack.rows, i, steps) for i in (0, steps))
        self._cotangents = stack.cotangents(stack.rows, steps, steps)
        self._first_values = stack.values(stack.rows, 2 * steps).reshape(-1)
        self._first_cotangents = stack.cotangents(stack.rows, 2 * steps).reshape(-1)

    def _views(self, n: int) -> list[Array]:
        """X, ΔW and Z for n paths."""
        steps, d, k = self._steps, self._pde.inputs, self._pde.outputs
        shapes = (steps + 1, n, d), (steps, n, k), (steps, n, k)
        pairs = zip(self._room, shapes, strict=True)
        return [room[: math.prod(shape)].reshape(shape) for room, shape in pairs]

    def _advance(
        self, w: FloatArray, starts: Array, key: int, before: int
    ) -> tuple[Arguments, Array, Array]:
        """The arguments of h, its values, and the misses Y_T − g(X_T)."""
        pde, stack, steps, n = self._pde, self._stack, self._steps, len(starts)
        x, dw, z = self._arrays(n)
        x[0] = starts
        pde._diffusion.walk(key, before, 0.0, self._dt, x, dw)
        over_paths(x.shape, (paths.standardise, x, *self._frames, self._inputs))
        stack.forward(w, n)
        y, gains = np.empty((steps + 1, n)), np.empty((steps, n))
        over_paths(dw.shape, (paths.read_controls, self._outputs, self._z_units, dw, z, gains))
        y[0] = self._first_values[:n]
        y[0] = pde._units.level + self._sizes[0] * y[0]
        at = Arguments(self._times, x[:-1], y[:-1], z)
        if pde._source:
            h = pde._source.advance(at, y, gains, self._dt)
        else:
            paths.advance_values(y, h := np.zeros_like(gains), gains, self._dt, 0, steps)
        return at, h, y[-1] - pde._terminal(drop_column_axis(x[-1]))

    def _write_cotangents(
        self, at: Arguments, h: Array, misses: Array, signs: Array | None
    ) -> None:
        """With random signs v for each path, ∂h/∂z is replaced by (v·∂h/∂z)·v, its equal on
        average. That takes one call of h instead of k.
        """
        pde, steps, n = self._pde, self._steps, len(misses)
        source, dw = pde._source, self._arrays(n)[1]
        p, q = np.empty((steps + 1, n)), np.empty((steps, n))
        p[-1] = 2 * misses
        slopes = source.slopes_in_u(at, h, self._sizes[:-1, None]) if source else h
        paths.retreat_values(p, q, slopes, self._dt)
        self._first_cotangents[:n] = p[0] * self._sizes[0]
        p[1:] *= self._z_units[:, None]
        q *= self._z_units[:, None]
        unit = self._z_units / math.sqrt(pde.outputs)
        if not source or "z" not in source.uses:
            q[:], directions = 0.0, dw
        elif signs is None:
            axes = (np.tile(axis, (1, n, 1)) for axis in np.eye(pde.outputs))
            each = [source.slopes_in_z(at, h, unit, axis) for axis in axes]
            directions = np.stack(each, axis=2)
        else:
            directions = np.copysign(1.0, signs)
            q *= source.slopes_in_z(at, h, unit, directions)
        over_paths(dw.shape, (paths.write_cotangents, p, dw, q, directions, self._cotangents))

    def loss(self, w: FloatArray, rng: np.random.Generator) -> float:
        """E(Y_T − g(X_T))², which is infinite where Y is lost."""
        key, starts, summed = new_key(rng), self._pde._diffusion.starts(rng, self._n), 0.0
        with np.errstate(all="ignore"):
            for part in self._parts:
                summed += np.square(self._advance(w, starts[part], key, part.start)[2]).sum()
        return float(summed) / self._n if summed < math.inf else math.inf

    def gradient(
        self, w: FloatArray, rng: np.random.Generator, *, exact: bool = False
    ) -> tuple[float, FloatArray]:
        """The loss on the same paths, and its gradient: `exact`, or else without bias."""
        pde, summed, signs = self._pde, 0.0, None
        key, starts, sign_key = new_key(rng), pde._diffusion.starts(rng, self._n), new_key(rng)
        with np.errstate(all="ignore"):
            for part in self._parts:
                at, h, misses = self._advance(w, starts[part], key, part.start)
                summed += np.square(misses).sum()
                if not summed < math.inf and (fault := first_fault(at, h)):
                    raise SolveError(
                        f"source {fault}. Define it there too; or if that is far from the "
                        "solution, the run diverged, so give a smaller dt or more steps."
                    )
                n = len(misses)
                if pde._source and "z" in pde._source.uses and not exact:
                    signs = np.empty((1, n, pde.outputs))
                    normals(sign_key, part.start, 1.0, signs, 0, n)
                self._write_cotangents(at, h, misses, signs)
                rows = self._stack.backward(w, n, self._n, add=part.start > 0)
        return float(summed) / self._n, rows
