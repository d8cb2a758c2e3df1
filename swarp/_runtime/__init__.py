"""What an `Environment` is made of, between it and the engine."""
