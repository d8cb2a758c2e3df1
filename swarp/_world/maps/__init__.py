"""Grid maps, their files and their shortest paths. `swarp.planning` has the public names."""
