"""Print the benchmarks as a Markdown table: `python benchmarks/run.py [NAME ...]`."""

import sys

import around
import circle
import closed_form
import deep
import estimators
import files
import filtering
import first_calls
import ground_states
import kuramoto
import network_options
import network_variants
import networks
import neurons
import particle_options
import pdes
import sweeps
import torus
from timing import HEADER

if __name__ == "__main__":
    modules = (
        circle,
        torus,
        kuramoto,
        particle_options,
        networks,
        network_variants,
        network_options,
        neurons,
        pdes,
        deep,
        ground_states,
        closed_form,
        around,
        files,
        filtering,
        sweeps,
        estimators,
        first_calls,
    )
    benchmarks = {job.__name__: job for module in modules for job in module.BENCHMARKS}
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(benchmarks)}")
    print(HEADER)
    for name in sys.argv[1:] or benchmarks:
        for row in benchmarks[name]():
            print(row, flush=True)
