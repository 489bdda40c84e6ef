"""The benchmark suite. `cli.BENCHMARKS` lists its rows."""
