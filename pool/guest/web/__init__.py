"""web_fetch. It runs in a worker, and reaches the network through init's proxy."""
