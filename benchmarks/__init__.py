"""Speed, memory and quality, measured through a real server. See docs/performance.md."""
