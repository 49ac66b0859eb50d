"""From a caller's values to protobuf messages, and from replies and statuses back."""
