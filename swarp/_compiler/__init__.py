"""Turns scenario and physics functions into Warp source for one world and dtype."""
