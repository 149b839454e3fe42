"""The canonical types that every other layer shares."""
