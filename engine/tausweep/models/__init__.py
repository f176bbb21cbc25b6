"""Talking to providers: wire formats, limits, retries and prices. Knows no benchmark."""
