"""Torch oracles. They share descriptions with the kernels, and no arithmetic."""

from swarp.reference.oracle import Oracle

__all__ = ["Oracle"]
