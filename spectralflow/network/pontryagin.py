"""A flow-based model as a control problem: states, co-states and the Hamiltonian (section 4.2)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import FloatArray
from ..checks import real_array, require_memory
from ..data import Data
from .chain import Chain
from .parameters import in_precision, input_rows
from .state import NetworkState


class ResNetState(NetworkState):
    """A `ResNet` at one time. Layer l takes zₗ to zₗ₊₁, and meets the co-state pₗ₊₁."""

    def _chain(self, neurons: int | None = None) -> Chain:
        chain = self._network(neurons)
        assert isinstance(chain, Chain)
        return chain

    def _samples(self, chain: Chain, data: Data | None) -> tuple[FloatArray, FloatArray]:
        """Inputs, and the loss's derivative at them."""
        objective, dtype = self._problem.objective, self._w.dtype
        if not isinstance(data, Data | None):
            raise TypeError(f"data must be sf.Data(x, y), not {type(data).__name__}")
        x, labels = objective.x, objective.labels
        if data is not None:
            x, labels = (
                data.x.reshape(len(data.x), -1),
                objective.loss.labels(data.y, chain.outputs),
            )
            if labels.shape[1] != objective.labels.shape[1]:
                raise ValueError(f"y must have {objective.labels.shape[1]} columns, as in training")
        x, labels = input_rows("x", x, objective.inputs, dtype)[0], in_precision("y", labels, dtype)
        return x, np.ascontiguousarray(objective.loss.apply(chain.forward(self._w, x), labels)[1])

    def _path(self, chain: Chain, x: FloatArray, cotangents: FloatArray | None) -> FloatArray:
        shape = (chain.depth + 1, len(x), *self._problem.structure.share("b"))
        require_memory("the path along depth", float(np.prod(shape)), "Give fewer points.")
        path = np.empty(shape, x.dtype)
        for part, states, costates in chain.paths(self._w, x, cotangents):
            np.stack(states if cotangents is None else costates, out=path[:, part])
        return path

    def states(self, x: ArrayLike | None = None) -> FloatArray:
        """z at τ = 0, 1/depth, …, 1, as (depth + 1, n, D); by default for the training x."""
        objective = self._problem.objective
        given = objective.x if x is None else x
        points, is_single = input_rows("x", given, objective.inputs, self._w.dtype)
        path = self._path(self._chain(), points, None)
        return path[:, 0] if is_single else path

    def costates(self, data: Data | None = None) -> FloatArray:
        """p = ∂ℓ/∂z, shaped like `states`, which solves (36); by default for the training data."""
        chain = self._chain()
        return self._path(chain, *self._samples(chain, data))

    def _forces(self, b: FloatArray, bias: FloatArray | None) -> FloatArray:
        """E[p·scale·σ(b·z + bias)] for inner weights (depth, k, D). H is linear in a, with this."""
        chain, probes = self._chain(), self._chain(b.shape[1])
        x, cotangents = self._samples(chain, None)
        at = probes.packing.pack({"b": b} | ({} if bias is None else {"bias": bias}))
        forces, layer = np.zeros(b.shape), probes.layer(0)
        for _, states, costates in chain.paths(self._w, x, cotangents):
            for index, span in enumerate(probes.packing.spans):
                pulled = layer.pullback(at[span], states[index], costates[index + 1]).sum(axis=0)
                forces[index] += layer.layout.matrix(pulled, "a") * (len(states[0]) / len(x))
        return forces

    @property
    def hamiltonian(self) -> FloatArray:
        """Eₓ H = Eₓ p·dz/dτ in each layer, with shape (depth,): (33)."""
        return np.asarray(self.first_variation().mean(axis=1))

    def pontryagin_residual(self, b: ArrayLike | None = None) -> FloatArray:
        """How far each layer's Eₓ H is above its least value, with shape (depth,): (34).

        It is 0 at a global minimum of the energy. The least value is taken over the layer's own
        inner weights and the further rows of `b`, (k, D), whose bias is 0; what is frozen
        stays as it is. Weight decay counts as part of H. Without it H has no lower bound
        in a, so ‖a‖ is held to 1 more than the layer's greatest.
        """
        problem, own = self._problem, self.parameters
        a, inner, bias = own["a"].astype(float), own["b"], own.get("bias")
        m, decay = a.shape[1], problem.weight_decay
        if b is not None:
            rows = input_rows("b", real_array("b", b), inner.shape[2], inner.dtype)[0]
            inner = np.concatenate([inner, np.broadcast_to(rows, (len(a), *rows.shape))], axis=1)
            bias = None if bias is None else np.pad(bias, [(0, 0), (0, len(rows))])
        forces = self._forces(inner, bias)
        sizes = np.linalg.norm(forces, axis=2)
        costs: Any = np.zeros(sizes.shape)
        for name, values in ("b", inner), ("bias", bias):
            if name in problem.trained and values is not None:
                costs += decay / 2 * np.square(values).reshape(*sizes.shape, -1).sum(axis=2)
        present = (a * forces[:, :m]).sum(axis=2) + costs[:, :m]
        moves = "b" in problem.trained
        if "a" in problem.trained:
            present += decay / 2 * (a * a).sum(axis=2)
            radius = 1 + np.linalg.norm(a, axis=2).max(axis=1, keepdims=True)
            best = costs - (sizes**2 / (2 * decay) if decay else radius * sizes)
            least = best.min(axis=1, keepdims=True) if moves else best[:, :m]
        else:  # each neuron keeps its a
            each = zip(a, forces, costs, strict=True)
            least = np.array([(own @ g.T + cost).min(axis=1) for own, g, cost in each])
        gaps = present - least if moves or "a" in problem.trained else 0 * present
        return np.asarray(np.maximum(gaps.mean(axis=1), 0.0))
