"""The HTTP transport: Heedful's own API as JSON, OpenAI's, LibreTranslate's, and the playground."""
