"""Crash tests: a real kill, or a real second copy, at every step of a task."""
