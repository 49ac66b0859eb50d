"""Batches requests and runs them. It sees ids and arrays, never text."""
