"""Models behind an API: a provider's, or one's own server."""
