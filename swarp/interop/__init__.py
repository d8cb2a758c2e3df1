"""Adapters to other libraries, one per module. Each module imports its own library."""
