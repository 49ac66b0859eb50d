"""The Heedful server: scheduler, engine loop, gRPC service, metrics and lifecycle."""
