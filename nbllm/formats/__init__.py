"""One module a wire format. Nothing here does I/O."""
