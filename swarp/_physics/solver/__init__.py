"""The one solver of contacts, joints, friction and speed limits. `docs/physics.md` has its laws.

It works on moves, which are velocities times the substep, and on impulses in the same units.
`solve.py` is the place to start.
"""
