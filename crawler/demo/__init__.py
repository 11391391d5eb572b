"""A small site to try the crawler on."""
