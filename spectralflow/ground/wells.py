"""Finding a potential's wells, and the Gaussian of least energy in each, from its values alone."""

from typing import NamedTuple, NoReturn

import numpy as np

from ..arrays import Array
from ..checks import UserFunction, drop_column_axis
from .envelope import Envelope, Gaussian
from .symmetry import symmetry_group

_MOST_WELLS = 16
_MOST_SEARCHES = 4
_MOST_STEPS = 300
_FACTORS = 2 ** np.linspace(0, 1, 8)  # of a radius, so that an oscillation shows its range
_WIDEST_RATIO = 1e6  # of a well's widths; beyond it, rounding hides the softest axis
_DIFFERENCE = 0.25  # in widths: long enough to see a jump in the potential


class _Well(NamedTuple):
    energy: float
    gaussian: Gaussian


class Landscape:
    """The operator −c·Δ + U, explored with fixed draws, so that the outcome is reproducible."""

    def __init__(self, potential: UserFunction, dim: int, c: float) -> None:
        self._potential, self._dim, self._c = potential, dim, c
        self._rng = np.random.default_rng(0)
        # Mirrored and whitened, which makes their averages exact for a quadratic potential.
        half = self._rng.standard_normal((max(dim + 16, 1024 // dim), dim))
        half = np.linalg.qr(half)[0] * np.sqrt(len(half))
        self._nodes = np.concatenate([half, -half])

    def envelope(self) -> Envelope:
        """A Gaussian in each well that could hold a part of the ground state."""
        unit = Gaussian(np.zeros(self._dim), np.eye(self._dim), np.ones(self._dim))
        with np.errstate(all="ignore"):
            wells = [self._fit(unit)]
            self.require_confining(wells[0].gaussian)
            for _ in range(_MOST_SEARCHES):  # a wide Gaussian sees only some of the narrow wells
                lowest = wells[0]
                wells = self._with_nearby(wells)
                if wells[0].energy > lowest.energy - 0.05 * lowest.gaussian.kinetic(self._c).sum():
                    break
        self.require_confining(best := wells[0].gaussian)
        # A Gaussian misjudges a well's energy by some hundredths of its kinetic energy.
        excess = np.array([well.energy - wells[0].energy for well in wells])
        excess /= best.kinetic(self._c).sum()
        # Tunnelling fills higher wells too, by far more than the Gaussians' overlap suggests.
        squares = [np.square(best.standard(well.gaussian.centre)).sum() for well in wells]
        tunnelled = np.exp(-np.array(squares) / 24) / (1 + excess**2)
        weights = np.maximum(np.exp(-excess / 0.05), np.minimum(tunnelled, 0.15))
        kept = [well.gaussian for well, weight in zip(wells, weights, strict=True) if weight > 0.01]
        weights = weights[weights > 0.01]
        group = symmetry_group(self._values, kept, self._nodes)
        distinct: dict[int, float] = {}  # a well for each orbit, with the orbit's weight
        for i, well in enumerate(kept):
            images = [member(well.centre) for member in group]
            same = next((k for k in distinct if any(map(kept[k].holds, images))), i)
            distinct[same] = distinct.get(same, 0.0) + weights[i]
        return Envelope.of([kept[k] for k in distinct], np.array([*distinct.values()]), group)

    def _with_nearby(self, wells: list[_Well]) -> list[_Well]:
        """These wells and those found from the first of them, lowest first."""
        wells, (energy, first) = list(wells), wells[0]
        for bottom in self._bottoms(first):
            if self._values(bottom[None])[0] > energy + first.kinetic(self._c).sum():
                break
            trials = [Gaussian(bottom, first.axes, first.widths / 2**k) for k in range(12)]
            energies = np.nan_to_num([self._energy(trial) for trial in trials], nan=np.inf)
            start = trials[int(energies.argmin())]
            if _is_new(start, wells) and _is_new((found := self._fit(start)).gaussian, wells):
                wells.append(found)
        return sorted(wells, key=lambda well: well.energy)[:_MOST_WELLS]

    def require_confining(self, around: Gaussian) -> None:
        """The potential must be defined near the Gaussian, and still be rising far from it."""
        own = np.concatenate([np.eye(self._dim), around.axes.T / around.widths, self._nodes[:64]])
        rays = np.concatenate([own, -own])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        for radius in range(6):
            self._potential(drop_column_axis(around.points(radius * rays)))
        reach = 10 + np.abs(around.standard(np.zeros(self._dim))).max()
        near, middle, far = (
            np.array([self._values(around.points(factor * radius * rays)) for factor in _FACTORS])
            for radius in (1, 1e3 * reach, 1e6 * reach)
        )
        near, middle, far = near.max(axis=0), middle.max(axis=0), far.min(axis=0)
        rise = 0.01 * around.kinetic(self._c).min()
        # NaN passes, since that far out it comes from overflow.
        if (level := (far < np.inf) & (far <= np.fmax(near, middle) + rise)).any():
            self._refuse((rays[np.argmax(level)] * around.widths) @ around.axes)

    def _refuse(self, direction: Array) -> NoReturn:
        shown = np.round(direction / np.abs(direction).max(), 2) + 0.0
        raise ValueError(
            "potential must be confining, growing without bound in every direction, but along "
            f"{shown} it does not. Add a trap, such as a small multiple of ‖x‖²."
        )

    def _values(self, x: Array) -> Array:
        return self._potential.unchecked(drop_column_axis(x))

    def _slopes(self, x: Array, frame: Gaussian, step: float) -> Array:
        """The potential's derivatives along the frame's axes, per width."""
        shifts = step * frame.widths[:, None] * frame.axes
        changes = [self._values(x + shift) - self._values(x - shift) for shift in shifts]
        return np.stack(changes, axis=1) / (2 * step)

    def _energy(self, gaussian: Gaussian) -> float:
        potential = self._values(gaussian.points(self._nodes)).mean()
        return float(potential + gaussian.kinetic(self._c).sum())

    def _fit(self, gaussian: Gaussian) -> _Well:
        """Damped Newton steps in the Gaussian's own coordinates, so no scale is special."""
        for _ in range(40):  # a steep potential may overflow at first
            if (energy := self._energy(gaussian)) < np.inf:
                break
            gaussian = gaussian._replace(widths=gaussian.widths / 2)
        rate = 0.7
        for _ in range(_MOST_STEPS):
            shift, stretch = self._newton_step(gaussian)
            if max(np.abs(shift).max(), np.abs(stretch).max()) < 2e-3:
                break
            allowed = energy + 1e-3 * gaussian.kinetic(self._c).sum() + 1e-14 * abs(energy)
            for _ in range(60):
                trial = _moved(gaussian, rate * shift, rate * stretch)
                if (trial_energy := self._energy(trial)) <= allowed:
                    break
                rate /= 2
            else:
                break
            gaussian, energy, rate = trial, trial_energy, min(0.7, 2 * rate)
            widest, reach = gaussian.widths.max(), np.abs(gaussian.centre).max()
            if widest > min(1e30, _WIDEST_RATIO * gaussian.widths.min()):
                self._refuse(gaussian.axes[gaussian.widths.argmax()])
            if reach > 1e13 * widest or energy == -np.inf:
                self._refuse(gaussian.centre)
        return _Well(energy, gaussian)

    def _newton_step(self, gaussian: Gaussian) -> tuple[Array, Array]:
        """The change in the centre, and the logarithm of the change in shape."""
        x, kinetic = gaussian.points(self._nodes), gaussian.kinetic(self._c)
        self._potential(drop_column_axis(x))
        slopes = np.nan_to_num(self._slopes(x, gaussian, _DIFFERENCE), posinf=1e300, neginf=-1e300)
        hessian = (slopes - slopes.mean(axis=0)).T @ self._nodes / len(x)  # by Stein's identity
        stiffness = kinetic + np.abs(np.diag(hessian)) / 2
        # Each pair of axes has two estimates, and that of the softer one is the less noisy.
        trusted = hessian / (1 + (stiffness[:, None] / stiffness) ** 2)
        stretch = (np.diag(kinetic) - (trusted + trusted.T) / 2) / (stiffness[:, None] + stiffness)
        return -slopes.mean(axis=0) / np.maximum(np.diag(hessian), 2 * kinetic), stretch

    def _bottoms(self, frame: Gaussian) -> list[Array]:
        """Distinct local minima, lowest first, by descent from near and far."""
        count = max(32, 512 // self._dim)
        reach = np.geomspace(1, 1e3, count)[:, None]
        offsets = reach * self._rng.standard_normal((count, self._dim))
        x = np.concatenate([frame.points(offsets), frame.points(-offsets), -frame.centre[None]])
        heights, steps = np.nan_to_num(self._values(x), nan=np.inf), np.ones((len(x), 1))
        for _ in range(150):
            slopes = self._slopes(x, frame, 0.01)
            downhill = np.nan_to_num(-slopes / np.linalg.norm(slopes, axis=1, keepdims=True))
            trial = x + (steps * downhill * frame.widths) @ frame.axes
            lower = (trial_heights := self._values(trial)) < heights
            x[lower], heights[lower] = trial[lower], trial_heights[lower]
            steps *= np.where(lower, 1.5, 0.4)[:, None]
            if steps.max() < 0.02:
                break
        x, bottoms = x[np.argsort(heights)[: np.sum(heights < 1e300)]], list[Array]()
        while len(x) and len(bottoms) < _MOST_WELLS:
            bottoms.append(x[0])
            x = x[np.linalg.norm(frame._replace(centre=x[0]).standard(x), axis=1) > 1]
        return bottoms


def _is_new(gaussian: Gaussian, wells: list[_Well]) -> bool:
    """A wide Gaussian over many wells does not stand for a narrow one at its centre."""
    return not any(
        known.holds(gaussian.centre) and known.widths.max() < 3 * gaussian.widths.max()
        for _, known in wells
    )


def _moved(gaussian: Gaussian, shift: Array, stretch: Array) -> Gaussian:
    logs, vectors = np.linalg.eigh(stretch)
    factor = (vectors * np.exp(np.clip(logs, -1, 1))) @ vectors.T
    _, widths, turn = np.linalg.svd(factor * gaussian.widths)
    return Gaussian(gaussian.points(shift), turn @ gaussian.axes, widths)
