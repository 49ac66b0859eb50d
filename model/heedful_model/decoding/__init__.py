"""From options to output tokens: the search, its rules, its cache slots and its maps."""
