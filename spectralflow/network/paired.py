"""A layer whose neurons each have two halves, run as a `Layer` of twice the width."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial

import numpy as np

from spectralflow_kernels.paired import add_from_halves, copy_to_halves

from ..activations import Activation
from ..arrays import FloatArray, aligned_zeros
from ..losses import Loss
from ..programs import JOIN, Script
from .feature_table import stored_features
from .feature_writer import FeatureWriter
from .layer import Layer
from .layout import Layout
from .network import Network
from .packing import Packing
from .recipe import Recipe
from .stored import StoredFeatures

# For each parameter of the wide layer, the parameters that a neuron's two halves take it from.
Halves = dict[str, tuple[str, str]]


class PairedLayer(Network):
    """f(x) = scale·meanₖ of the sum of neuron k's two halves, which `activation` sees together."""

    def __init__(
        self,
        activation: Activation,
        halves: Halves,
        packing: Packing,
        *,
        scale: float,
        smoothing: float,
        frozen: Collection[str],
    ) -> None:
        self.packing, self._scale = packing, scale
        self._outer = list(dict.fromkeys(halves["a"]))
        self._is_linear = set(packing.structure.names) <= {*self._outer, *frozen}
        self.linear_in = self._outer if self._is_linear else ()
        shapes = {name: packing.structure.share(pair[0]) for name, pair in halves.items()}
        layout = Layout(shapes, 2 * packing.neurons, packing.dtype)
        self._layer = Layer(
            activation, layout, scale=2 * scale, smoothing=smoothing, frozen=self._is_linear
        )
        self.outputs = self._layer.outputs
        self._links = _links(packing, layout, halves)
        self._wide = aligned_zeros(layout.size, dtype=packing.dtype)
        self._gradient = aligned_zeros(1, packing.size, dtype=packing.dtype)

    def _widen(self, w: FloatArray) -> FloatArray:
        copy_to_halves(w, self._links, self._wide)
        return self._wide

    def _narrow(self, parts: FloatArray) -> FloatArray:
        add_from_halves(parts, self._links, self._gradient[0])
        return self._gradient

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._layer.forward(self._widen(w), x)

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        return self._narrow(self._layer.pullback(self._widen(w), x, cotangents))

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        risk, parts = self._layer.gradient(self._widen(w), x, labels, loss)
        return risk, self._narrow(parts)

    def recipe(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        if not (wide := self._layer.recipe(x, labels, loss)):
            return None
        # Threads that share out the neurons copy their own. Two panels of halves make one of those.
        starts = [share.start for share in wide.shares[0]] if wide.shares else [0]
        links = np.split(self._links, np.searchsorted(self._links[:, 1], starts[1:]))
        shares, wait = [], [] if wide.shares else JOIN
        for layout, span in zip(self.packing.layouts, self.packing.spans, strict=True):
            edges = [span.start + i * layout.rows // (2 * self._layer.layout.rows) for i in starts]
            shares.append(list(map(slice, edges, [*edges[1:], span.stop])))

        def script(w: FloatArray) -> Script:
            widen = [partial(copy_to_halves, w, own, self._wide) for own in links]
            narrow = [partial(add_from_halves, wide.parts, own, self._gradient[0]) for own in links]
            return [[*widen], *wait, *wide.script(self._wide), *wait, [*narrow]]

        return Recipe(script, self._gradient, wide.divisor, shares)

    def stored(self, x: FloatArray, labels: FloatArray, loss: Loss) -> StoredFeatures | None:
        return stored_features(self, self._outer, x, labels, loss) if self._is_linear else None

    def write_features(
        self, w: FloatArray, x: FloatArray, names: Sequence[str], out: FloatArray
    ) -> None:
        # Halves that share their outer weight each hold half of its feature.
        lanes, factor = list(map(self._outer.index, names)), 2 * self._scale / len(self._outer)
        self._writer(self._widen(w), x, out, lanes, factor)

    @cached_property
    def _writer(self) -> FeatureWriter:
        return FeatureWriter(self._layer)

    def responses(
        self,
        w: FloatArray,
        x: FloatArray,
        cotangents: FloatArray,
        probes: "PairedLayer",
        at: FloatArray,
    ) -> FloatArray:
        wide = probes._widen(at)
        of_halves = probes._layer.responses(wide, x, cotangents, probes._layer, wide)
        return np.asarray(of_halves.reshape(-1, 2).mean(axis=1))


def _links(packing: Packing, wide: Layout, halves: Halves) -> FloatArray:
    """Rows of a place in the state and a place that copies it, in the order of the copies."""
    whole = np.dtype(f"i{packing.dtype.itemsize}")  # of the same size, and so the same layout
    places = packing.unpack(np.arange(1, packing.size + 1, dtype=whole))
    sources = Layout(wide.shapes, wide.neurons, whole).pack(
        {name: np.stack([places[own] for own in pair], axis=1) for name, pair in halves.items()}
    )
    copies = np.flatnonzero(sources)
    return np.stack([sources[copies] - 1, copies], axis=1).astype(f"u{whole.itemsize}")
