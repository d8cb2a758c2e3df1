"""`backend="python"`: a scenario's hooks as plain Python, over the compiled physics."""
