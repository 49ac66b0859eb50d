"""Trains the network that is served: from two aligned text files to a Marian folder."""
