"""A call as plain values: its request, its admission, its jobs in the engine, and their results."""
