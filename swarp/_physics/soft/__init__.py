"""The soft contact law: every force is a spring's, found from the state as a substep begins."""
