"""Cuts a text into passages, and those into sentences."""
