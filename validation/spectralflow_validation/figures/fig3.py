"""Figure 3: the target function, and the error along the flow."""

import numpy as np
from matplotlib.figure import Figure

from ..paper import log_times, solve_as_published, wide_flow


def draw(figure: Figure) -> None:
    flow = wide_flow()
    solution = solve_as_published(flow, log_times(-1, 4, 20))
    figure.set_size_inches(9, 3.6)
    left, right = figure.subplots(1, 2)
    x = np.linspace(0, 2 * np.pi, 400)
    left.plot(x, flow.target_function(x))
    left.set(xlabel="$x$", ylabel="$f^*(x)$", xlim=(0, 2 * np.pi), title="Target function")
    left.set_xticks(np.linspace(0, 2 * np.pi, 5), ["0", "π/2", "π", "3π/2", "2π"])
    right.loglog(solution.t[1:], 2 * solution.risk[1:])
    right.set(xlabel="$t$", ylabel="mean of $(f_t - f^*)^2$", title="Error along the flow")
