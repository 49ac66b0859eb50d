"""Patterns, schemas and spans of the source as grammars, and the tokens that each allows next."""
