"""Particles against the spectral solution of Figure 3's flow."""

from matplotlib.figure import Figure

import spectralflow as sf

from ..paper import log_times, solve_as_published, wide_flow


def draw(figure: Figure) -> None:
    flow, times = wide_flow(), log_times(0, 4, 5)
    grid = solve_as_published(flow, times)
    figure.set_size_inches(10, 3.8)
    left, right = figure.subplots(1, 2)
    for m, marker in zip((16, 32, 64, 128), "os^v", strict=True):
        cloud = sf.solve(flow, sf.Particles(m), times[-1], dt=0.05, save_at=times)
        gaps = sf.compare(grid, cloud).function
        right.loglog(times[1:], gaps[1:], marker=marker, markersize=4, label=f"$m$ = {m}")
    sf.plot.particles(cloud, over=grid, ax=left)
    left.set(title="Particles over the spectral density")
    right.set(
        xlabel="$t$", ylabel="root-mean-square gap in $f$", title="Gap to the spectral solution"
    )
    right.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
