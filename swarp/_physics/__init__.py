"""Device functions for motion and contact. Nothing here imports torch."""
