"""The gRPC transport: bytes in and out, status codes and TLS."""
