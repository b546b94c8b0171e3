"""Random Fourier features: the paper's (2) and (5)."""

from collections.abc import Collection, Mapping
from typing import Any

from spectralflow_kernels.paired import Waves

from ..activations import CompiledActivation
from ..arrays import FloatArray
from ..checks import flag, number
from .models import Model, columns, layer_shapes
from .packing import Packing
from .paired import PairedLayer
from .structure import Part, Structure

_WAVES = CompiledActivation("waves", Waves())
_HALVES = {"b": ("omega", "omega"), "a": ("cosine", "sine")}


class FourierFeatures(Model):
    """f(x) = scale·meanₖ (cosineₖ·cos ωₖ·x + sineₖ·sin ωₖ·x), which is Re E a·exp(iω·x).

    The parameters are `omega`, (m, d), and `cosine` and `sine`, (m,) or (m, outputs), with
    a = cosine − i·sine. By default `omega` is normal with the standard deviation 1/bandwidth, so
    the features' kernel tends to exp(−‖x − x′‖²/2·bandwidth²).

    The frequencies are fixed and the coefficients start at 0, as in (2). With `train_inner` the
    frequencies move too and the coefficients start standard normal, as in (5).
    """

    outer = ("cosine", "sine")
    has_kink = False

    def __init__(
        self, bandwidth: float = 1.0, *, train_inner: bool = False, scale: float = 1.0
    ) -> None:
        self.bandwidth = number("bandwidth", bandwidth, above=0)
        self.train_inner = flag("train_inner", train_inner)
        self.scale = number("scale", scale, above=0)
        self.frozen = () if self.train_inner else ("omega",)

    def structure(self, inputs: int, outputs: int) -> Structure:
        shapes = layer_shapes(inputs, outputs, bias=False)
        return Structure(Part({"omega": shapes["b"], "cosine": shapes["a"], "sine": shapes["a"]}))

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        return columns(parameters, "omega"), max(columns(parameters, name) for name in self.outer)

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 1 / self.bandwidth if name == "omega" else float(self.train_inner)

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> PairedLayer:
        return PairedLayer(
            _WAVES, _HALVES, packing, scale=self.scale, smoothing=smoothing, frozen=frozen
        )

    def __repr__(self) -> str:
        return (
            f"FourierFeatures({self.bandwidth:g}, train_inner={self.train_inner}, "
            f"scale={self.scale:g})"
        )
