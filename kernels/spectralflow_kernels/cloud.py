"""The forces of a radial kernel on a cloud in space, whose points are (dim, padded count)."""

from typing import Any, NamedTuple

from .indirect import call_at
from .jit import Array, kernel
from .radial import LANES, Workspace, arrange, radial_sums
from .runge_kutta import copy_row
from .simd import BLOCK, full_like, item, load, store, total


class Pull(NamedTuple):
    """One term of the kernel, times `factor`, from the cloud itself or from a target."""

    profile: Any
    factor: float
    energy_share: float  # ½ if each pair counts twice
    workspace: Workspace
    rows: Array  # scratch: the cloud's points, one to a row
    sources: Array  # `rows` itself, or the target's points
    masses: Array  # none, if they are the cloud's weights


@kernel
def begin_forces(points: Array, rows: Array, velocity: Array, chemical: Array) -> None:
    m, dim = rows.shape
    for first in range(0, m, LANES):  # in strips, to stay in cache
        for axis in range(dim):
            for i in range(first, min(first + LANES, m)):
                rows[i, axis] = points[axis, i]
    zeros = full_like(load(points, 0, BLOCK), 0.0)
    for out in velocity.reshape(velocity.size), chemical:
        for i in range(0, out.size, BLOCK):
            store(out, i, zeros)


@kernel
def begin_pull(pull: Pull, weights: Array) -> None:
    """The gradient is a difference of sums, which is best taken about a point of the cloud."""
    masses = pull.masses if pull.masses.size else weights
    arrange(pull.workspace, pull.rows, pull.sources, masses, pull.sources, pull.rows[0])


@kernel
def end_pull(pull: Pull, weights: Array, velocity: Array, chemical: Array) -> float:
    """From the sums, add −∇μ, and μ if there is room for it. Returns the energy."""
    (m, dim), size, factor = pull.rows.shape, weights.size, pull.factor
    panels, sums, is_own_slope = (
        pull.workspace.panels,
        pull.workspace.sums,
        pull.profile.is_own_slope,
    )
    steepness = factor * pull.profile.curvature if is_own_slope else factor
    energy = full_like(load(weights, 0, LANES), 0.0)
    for i in range(0, m, LANES):
        place = i * sums.shape[1]
        slopes = load(sums, place + LANES, LANES)
        values = factor * (slopes if is_own_slope else load(sums, place, LANES))
        energy += load(weights, i, LANES) * values
        if chemical.size:
            store(chemical, i, load(chemical, i, LANES) + values)
        for axis in range(dim):
            centred = load(panels, i * panels.shape[1] + axis * LANES, LANES) - item(
                pull.rows, axis
            )
            force = load(sums, place + (2 + axis) * LANES, LANES) - centred * slopes
            own = axis * size + i
            store(velocity, own, load(velocity, own, LANES) + steepness * force)
    for axis in range(dim):
        for i in range(m, size):
            velocity[axis, i] = 0.0
    summed: float = total(energy)
    return pull.energy_share * summed


@kernel
def whole_pull(pull: Pull, weights: Array, velocity: Array, chemical: Array) -> float:
    """On one thread."""
    workspace = pull.workspace
    begin_pull(pull, weights)
    points, sources = (0, len(workspace.panels) * LANES), (0, len(workspace.sources))
    radial_sums(pull.profile, workspace, workspace.scratch, points, sources, False)
    return end_pull(pull, weights, velocity, chemical)


class CloudDynamics(NamedTuple):
    """The motion of a small cloud, under pulls of one kind."""

    pulls: tuple[Pull, ...]
    address: int  # of `whole_pull`
    weights: Array
    chemical: Array  # scratch, which is empty unless μ is needed

    def rate(self, y: Array, out: Array) -> float:
        rows, weights = self.pulls[0].rows, self.weights
        shape, energy = (rows.shape[1], weights.size), 0.0
        velocity = out.reshape(shape)
        begin_forces(y.reshape(shape), rows, velocity, self.chemical)
        for pull in self.pulls:
            energy += call_at(self.address, (pull, weights, velocity, self.chemical))
        return energy

    def chemical_into(self, out: Array) -> None:
        copy_row(self.chemical, out)

    def tail(self, y: Array) -> float:
        return 0.0
