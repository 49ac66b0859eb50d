"""Validates, tokenizes and queues requests, and turns outputs back into text."""
