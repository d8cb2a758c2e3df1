"""Frozen descriptions of a world: its agents, shapes, joints, groups and maps."""
