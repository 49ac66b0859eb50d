"""A text or a file into sentences, and their outputs back into it.

A format finds `segments` of prose, with marks for all else. `protection` adds marks of its own, and
`splitting` cuts sentences. The model reads them `bare`. Then `placement` puts the marks into each
output by the alignment, and `writing` puts the outputs into the file.
"""
