"""The model picker and the chat panel."""
