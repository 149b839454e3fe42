"""Conversations: tools, validated output, replay, costs and many rows."""
