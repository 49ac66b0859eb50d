"""The Transformer, once, and the ops that it asks of a back end."""
