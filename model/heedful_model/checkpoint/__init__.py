"""From a hub id or a folder to an architecture and its weights."""
