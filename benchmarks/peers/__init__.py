"""Workers that time other simulators, one module a simulator.

Each runs alone, as in `python -m benchmarks.peers.vmas --envs 64 --agents 4`, and prints a JSON
report on its last line. They may run in an environment without swarp, so they import nothing but
the standard library and their simulator's own dependencies.
"""
