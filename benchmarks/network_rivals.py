"""Gradient descent on a two-layer network in JAX and PyTorch, in each form an expert might try."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import torch

jax.config.update("jax_enable_x64", True)
torch._dynamo.config.recompile_limit = 256

SMOOTHING = 0.1
NAMES = "a", "b", "bias"


def activation(name, xp, erf):
    """The value and the derivative, for either library."""

    def relu(z):
        return xp.clip(z, min=0), z > 0

    def tanh(z):
        value = xp.tanh(z)
        return value, 1 - value * value

    def smoothed(z):
        t = z / SMOOTHING
        below = 0.5 + 0.5 * erf(t / math.sqrt(2))
        return z * below + SMOOTHING / math.sqrt(2 * math.pi) * xp.exp(-0.5 * t * t), below

    return {"relu": relu, "tanh": tanh, "smoothed ReLU": smoothed}[name]


def summed_gradient(sigma, parameters, x, y):
    """m times the gradient of the summed loss, written out by hand."""
    a, b, bias = parameters
    value, slope = sigma(x @ b.T + bias)
    residual = value @ a / len(a) - y
    weighted = residual[:, None] * slope
    return residual @ value, a[:, None] * (weighted.T @ x), a * weighted.sum(0)


def jax_jobs(name, start, x, y, dt, steps):
    sigma = activation(name, jnp, jax.lax.erf)
    value = jax.nn.relu if name == "relu" else lambda z: sigma(z)[0]

    def automatic(parameters, x, y):
        def loss(parameters):
            a, b, bias = parameters
            return len(a) / 2 * jnp.sum((value(x @ b.T + bias) @ a / len(a) - y) ** 2)

        return jax.grad(loss)(parameters)

    def by_hand(parameters, x, y):
        return summed_gradient(sigma, parameters, x, y)

    def in_blocks(parameters, x, y):
        def add(total, block):
            return jax.tree.map(jnp.add, total, by_hand(parameters, *block)), None

        blocks = x.reshape(-1, 256, x.shape[1]), y.reshape(-1, 256)
        return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, parameters), blocks)[0]

    def job(gradient):
        @jax.jit
        def run(parameters, x, y):
            def step(_, parameters):
                slopes = gradient(parameters, x, y)
                return jax.tree.map(lambda p, g: p - dt / len(x) * g, parameters, slopes)

            return jax.lax.fori_loop(0, steps, step, parameters)

        arguments = tuple(jnp.asarray(start[key]) for key in NAMES), jnp.asarray(x), jnp.asarray(y)
        return lambda: np.asarray(run(*arguments)[0])

    forms = [automatic, by_hand, *[in_blocks] * (len(x) % 256 == 0)]
    return {f"JAX, {form.__name__.replace('_', ' ')}": job(form) for form in forms}


def torch_jobs(name, start, x, y, dt, steps):
    sigma, x, y = activation(name, torch, torch.erf), torch.from_numpy(x), torch.from_numpy(y)

    def step(parameters):
        slopes = summed_gradient(sigma, parameters, x, y)
        return [p - dt / len(x) * g for p, g in zip(parameters, slopes, strict=True)]

    def job(step):
        def run():
            parameters = [torch.from_numpy(start[key]) for key in NAMES]
            for _ in range(steps):
                parameters = step(parameters)
            return parameters[0].numpy()

        return run

    jobs = {"PyTorch, eager": job(step)}
    if len(start["a"]) < 10**5:  # at that width the compiled form runs for minutes
        jobs["PyTorch, compiled"] = job(torch.compile(step, dynamic=False))
    return jobs
