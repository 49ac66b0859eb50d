"""Markdown: CommonMark, with the extensions of GitHub, MkDocs and MDX."""
