"""A text into sentences, and their outputs back into a text."""
