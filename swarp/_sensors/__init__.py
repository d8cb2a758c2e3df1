"""Device functions that sense the world. Nothing here imports torch."""
