"""Generated stubs for the `heedful.v1` wire contract. Rebuild them with `make protos`."""
