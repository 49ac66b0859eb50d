"""A text or a file into sentences, and their outputs back into it.

One of the `formats` finds `segments` of prose, with `marks` for all else. `protection` marks the
placeholders of its `dialects` too, and `splitting` cuts sentences. The model reads them `bare`.
Each output gets its marks back by `placement`, and is then one of the `drafts`. No draft is written
without a `proof`, and `translation` tries other ways until it has one. Last comes `writing`.
"""
