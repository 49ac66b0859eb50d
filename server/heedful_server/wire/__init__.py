"""The edge: from the proto's messages to plain values, and back. Both transports use it."""
