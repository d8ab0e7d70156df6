"""Where a model fails: search for weak segments, and set the groups of columns side by side."""
