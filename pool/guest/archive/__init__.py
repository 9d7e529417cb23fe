"""Parks and restores a workspace. It runs in a worker."""
