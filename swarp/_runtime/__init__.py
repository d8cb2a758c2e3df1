"""The parts of an `Environment` that stand between its public API and the engine."""
