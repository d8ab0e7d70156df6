"""One module a topic. Every module here is loaded, and registers its own sections."""
