"""Starts the server's processes, wires them together, and drains and stops them."""
