"""Runs in a worker: the process that init forks to serve a call, and that runs user code."""
