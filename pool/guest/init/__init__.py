"""Runs in init, process 1 of the sandbox, which forks the workers and runs no user code."""
