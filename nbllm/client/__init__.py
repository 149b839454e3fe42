"""Providers, HTTP, retries, discovery and the bridge to blocking callers."""
