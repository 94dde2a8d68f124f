"""The threads and the memory that this process may use."""
