"""Plain torch versions of the physics and sensors, against which the kernels are tested.

They share the world's description with the kernels, and no arithmetic. Throughout, `s` holds the
state's tensors as attributes. In shapes, E counts envs, A agents, B bodies and P the bodies' parts.
"""

from swarp.reference.oracle import Oracle

__all__ = ["Oracle"]
