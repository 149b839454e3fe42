"""Objects and files as message parts."""
