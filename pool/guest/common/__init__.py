"""Used by both init and the workers, or by several of a worker's packages."""
