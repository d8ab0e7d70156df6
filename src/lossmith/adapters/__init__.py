"""One objective in other frameworks, with one file a framework. Each is imported on use."""
