"""Adapters to other libraries, one a module. Each imports its library when it is imported."""
