"""Safe HTML and plain text for answers, tables and usage."""
