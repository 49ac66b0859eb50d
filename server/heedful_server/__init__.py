"""The inside of the heedful-server command. docs/architecture.md follows a request through it."""
