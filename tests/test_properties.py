"""Laws that every flow obeys, on random flows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectralflow as sf
from spectralflow.torus import spectral_system
from stored_runs import RUNS

few = settings(max_examples=10)
seeds = st.integers(0, 2**32)
rates = st.sampled_from([0.0, 0.3, 1.0])
END = 0.2


class RandomTorus:
    """Smooth densities, a potential and a kernel of either sign, on a box of random shape."""

    def __init__(self, seed, dim):
        self.rng = rng = np.random.default_rng(seed)
        self.lengths, self.dim = rng.uniform(4, 8, dim), dim
        self.waves = [
            (rng.integers(1, 3, (3, dim)) * rng.choice([-1, 1], (3, dim)), rng.uniform(0, 7, 3))
            for _ in range(3)
        ]
        self.wide, self.narrow = rng.uniform(-1, 1, 2) * np.prod(self.lengths) / 10
        self.probes = rng.uniform(-9, 9, (11, dim))

    def flow(self, *, shift=0.0, axes=slice(None), speed=1.0, **terms):
        """With everything moved by `shift`, the axes in another order, and time sped up."""
        domain, back = sf.Torus(self.dim, tuple(self.lengths[axes])), np.arange(self.dim)[axes]

        def function(periods, phases, size):
            def at(x):
                x = x.reshape(len(x), -1)[:, np.argsort(back)] - shift
                angles = 2 * np.pi * (x / self.lengths) @ periods.T + phases
                return size * (1 + np.cos(angles).sum(axis=1) / 5)

            return at

        target, initial = (function(*waves, 1 / domain.volume) for waves in self.waves[:2])
        kernel = self.wide * sf.GaussianKernel(1.6) + self.narrow * sf.GaussianKernel(1.2)
        potential = function(*self.waves[2], speed / 5)
        terms = {
            name: speed * value if name == "diffusion" else value for name, value in terms.items()
        }
        return sf.KernelFlow(
            speed * kernel, target, initial, domain=domain, potential=potential, **terms
        )


def final(flow, method, t_end=END):
    return sf.solve(flow, method, t_end, dt=t_end / 8, save_at=[t_end])[0]


def around_start(flow, method, h=1e-4, **options):
    """The states at 0, h and 2h, for a central difference at the second."""
    return sf.solve(flow, method, 2 * h, dt=h, save_at=[0, h, 2 * h], **options), 2 * h


@few
@given(seeds, st.integers(1, 2), rates, rates, st.booleans())
def test_mass_is_kept_with_no_reaction(seed, dim, diffusion, birth_death, particles):
    torus = RandomTorus(seed, dim)
    flow = torus.flow(diffusion=diffusion / 10, birth_death=birth_death)
    state = final(flow, sf.SmoothedParticles(150, smoothing=0.6) if particles else sf.Spectral(18))
    integral = state.density(flow.domain.grid([48] * dim)).mean() * flow.domain.volume
    assert_allclose([state.mass, integral], 1, rtol=1e-12)


@few
@given(seeds, st.integers(1, 2), rates, rates, st.booleans())
def test_the_energy_falls_by_the_dissipation(seed, dim, reaction, birth_death, particles):
    terms = {"reaction": reaction, "birth_death": birth_death, "diffusion": 0.1 * (not particles)}
    method = sf.Particles(37, seed=seed) if particles else sf.Spectral(33)
    solution, span = around_start(RandomTorus(seed, dim).flow(**terms), method)
    fall = (solution.energy[0] - solution.energy[2]) / span
    assert fall == pytest.approx(solution[1].dissipation, rel=1e-5)


@few
@given(seeds, st.integers(1, 3), rates, rates)
def test_a_shift_and_a_permutation_of_the_axes_carry_over(seed, dim, reaction, diffusion):
    torus = RandomTorus(seed, dim)
    terms, modes = {"reaction": 0.0 if diffusion else reaction, "diffusion": diffusion / 10}, 15
    shift, axes = torus.rng.uniform(-9, 9, dim), torus.rng.permutation(dim)
    modes = modes + torus.rng.integers(0, 4, dim)
    plain = final(torus.flow(**terms), sf.Spectral(modes))
    moved = final(torus.flow(shift=shift, axes=axes, **terms), sf.Spectral(modes[axes]))
    assert_allclose(
        moved.density((torus.probes + shift)[:, axes]), plain.density(torus.probes), 1e-11
    )
    assert moved.risk == pytest.approx(plain.risk, rel=1e-9)


@few
@given(seeds, st.integers(1, 2), st.integers(-12, 12), rates, st.booleans())
def test_scaling_the_energy_scales_time(seed, dim, power, rate, particles):
    torus, speed = RandomTorus(seed, dim), 10.0**power
    terms = {"reaction": rate, "birth_death": 0.5, "diffusion": 0.1 * (1 - rate)}
    method = sf.SmoothedParticles(150, smoothing=0.6) if particles else sf.Spectral(17)
    plain = final(torus.flow(**terms), method)
    fast = final(torus.flow(speed=speed, **terms), method, END / speed)
    assert_allclose(fast.density(torus.probes), plain.density(torus.probes), rtol=1e-9)


@few
@given(seeds, st.integers(1, 2), st.integers(15, 70), rates, rates)
def test_the_banded_path_equals_the_fft_path(seed, dim, modes, reaction, birth_death):
    torus, densities = RandomTorus(seed, dim), {}
    flow = torus.flow(reaction=reaction, birth_death=birth_death)
    for path in "banded", "fft":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(spectral_system, "prefers_band", lambda *_, own=path: own == "banded")
            solution = sf.solve(flow, sf.Spectral(modes), END, dt=END / 4, save_at=[END])
        assert solution.stats["path"] == path
        densities[path] = solution[0].density(torus.probes)
    assert_allclose(densities["banded"], densities["fft"], rtol=1e-12)


@few
@given(seeds, st.integers(1, 9), st.integers(2, 70), rates)
def test_clouds_move_with_rigid_motions_in_any_order(seed, dim, m, birth_death):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.normal(size=(m, dim)), rng.normal(size=(31, dim)), rng.dirichlet([9] * m)
    turn, shift = np.linalg.qr(rng.normal(size=(dim, dim)))[0], rng.normal(0, 99, dim)

    def solved(x, y, weights):
        flow = sf.KernelFlow(
            sf.GaussianKernel(dim**0.5), sf.Samples(y), sf.Samples(x, weights),
            domain=sf.Euclidean(dim), birth_death=birth_death,
        )  # fmt: skip
        return final(flow, sf.Particles())

    order = rng.permutation(m)
    plain = solved(x, y, weights)
    moved = solved(x[order] @ turn + shift, y[::-1] @ turn + shift, weights[order])
    expected = plain.particles.reshape(m, dim)[order] @ turn + shift
    assert_allclose(moved.particles.reshape(m, dim), expected, rtol=0, atol=1e-11)
    assert_allclose(moved.weights, plain.weights[order], rtol=1e-11)
    assert moved.weights.sum() == pytest.approx(1, abs=1e-13)


every_model = pytest.mark.parametrize(
    "name", ["network", "residual", "deep", "deep features", "free fourier", "free product"]
)


def random_network(name, seed, m):
    """A model, a table of samples, and parameters at which nothing is 0."""
    rng, model = np.random.default_rng(seed), RUNS[name][0]().model
    n = rng.integers(1, 70)
    x, y = rng.normal(size=(n, 3)), rng.normal(size=(n, rng.integers(1, 4)))
    start = sf.solve(sf.NetworkFlow(model, sf.Data(x, y)), sf.Particles(m), 0)[0]
    return model, x, y, {key: rng.normal(0, 0.5, p.shape) for key, p in start.parameters.items()}


@every_model
@settings(max_examples=4)
@given(seeds, st.integers(1, 40), st.integers(-9, 9))
def test_a_network_ignores_order_and_copies_and_its_rates_scale_time(name, seed, m, power):
    model, x, y, parameters = random_network(name, seed, m)
    rng, speed = np.random.default_rng(seed), 10.0**power
    flow = sf.NetworkFlow(model, sf.Data(x, y), initial=parameters, weight_decay=0.1)
    plain, structure = final(flow, sf.Particles()), flow._problem.structure
    neurons, samples = rng.permutation(2 * m) % m, rng.permutation(2 * len(x)) % len(x)

    def doubled(arrays):
        return {key: p.take(neurons, len(structure.layers(key))) for key, p in arrays.items()}

    fast = sf.NetworkFlow(
        model, sf.Data(x[samples], y[samples]), initial=doubled(parameters), weight_decay=0.1,
        rates=dict.fromkeys(flow._problem.trained, speed),
    )  # fmt: skip
    reached = final(fast, sf.Particles(), END / speed).parameters
    for key, expected in doubled(plain.parameters).items():
        assert_allclose(reached[key], expected, rtol=0, atol=1e-12)


@every_model
@settings(max_examples=4)
@given(seeds, st.integers(1, 40), rates)
def test_a_networks_energy_falls_by_its_mean_squared_speed(name, seed, m, decay):
    model, x, y, parameters = random_network(name, seed, m)
    flow = sf.NetworkFlow(model, sf.Data(x, y), initial=parameters, weight_decay=decay)
    (before, _, after), span = around_start(flow, sf.Particles())
    squares = sum(np.sum((p - before.parameters[key]) ** 2) for key, p in after.parameters.items())
    particles = m * getattr(model, "depth", 1) if name == "residual" else m
    assert before.energy - after.energy == pytest.approx(squares / span / particles, rel=1e-5)
