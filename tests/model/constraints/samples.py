"""Random patterns and schemas."""

ATOMS = [
    *"abeZ7 .,-",
    *[r"\.", r"\{", r"\}", "<", r"\\", "~", r"\n", "é", "Ö", "日", "😀", "/", '"', "{x"],
    *[r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "[a-e]", "[^a-y]", r"[\d,]", "[a&&b]", "[<>]"],
    *["[一-龥]", r"[^\W\d]", "(?i:k)", "(?i:[^a-m])", "(?s:.)"],
]


def random_pattern(rng, depth=2):
    """Its texts are short, so that a random walk soon ends."""
    parts = []
    for _ in range(rng.randint(1, 3)):
        part = f"(?:{rng.choice(ATOMS)})"
        if depth and rng.random() < 0.3:
            part = f"({'|'.join(random_pattern(rng, depth - 1) for _ in range(rng.randint(1, 3)))})"
        parts.append(part + rng.choice(["", "", "", "?", "{2}", "{,2}", "{1,3}?"]))
    return "".join(parts)


def random_schema(rng, depth=2):
    leaves = [
        {"type": "boolean"},
        {"type": ["null", "boolean"]},
        {"type": "integer", "minimum": -3, "maximum": 120},
        {"type": "integer", "exclusiveMinimum": 0, "maximum": 99, "multipleOf": 7},
        {"type": "string", "maxLength": 4},
        {"type": "string", "minLength": 2, "maxLength": 3},
        {"type": "string", "pattern": r"^[A-Z]\d{2}$"},
        {"type": "string", "format": "date"},
        {"enum": ["a b", "Österreich", 'say "{hi}"', "日本", 1.5, None]},
        {"const": {"x": [{}, "\\"]}},
    ]
    match rng.choice(["leaf", "object", "object", "array", "either"]) if depth else "leaf":
        case "object":
            names = rng.sample(["id", "a b", "Größe", "<", "name"], rng.randint(1, 3))
            properties = {name: random_schema(rng, depth - 1) for name in names}
            return {
                "type": "object",
                "properties": properties,
                "required": names[rng.randrange(2) :],
            }
        case "array":
            items = random_schema(rng, depth - 1)
            return {"type": "array", "items": items, "minItems": rng.randrange(2), "maxItems": 2}
        case "either":
            return {"anyOf": [random_schema(rng, depth - 1) for _ in range(2)]}
    return rng.choice(leaves)
