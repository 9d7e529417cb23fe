"""The file tools. They run in a worker."""
