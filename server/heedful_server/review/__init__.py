"""Says when an output is wrong, and repairs it. These are policies that run ordinary requests."""
