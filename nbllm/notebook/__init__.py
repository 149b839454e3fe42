"""Magics, live display and widgets."""
