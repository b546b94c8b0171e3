"""Print the benchmarks as a Markdown table: `python benchmarks/run.py [NAME ...]`."""

import sys

import circle
import network_variants
import networks
from timing import HEADER

if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__: benchmark
        for benchmark in circle.BENCHMARKS + networks.BENCHMARKS + network_variants.BENCHMARKS
    }
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(benchmarks)}")
    print(HEADER)
    for name in sys.argv[1:] or benchmarks:
        for row in benchmarks[name]():
            print(row, flush=True)
