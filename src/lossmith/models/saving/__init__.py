"""The format of `model.save` and `load`, which docs/saving.md describes.

Every later release must read it. So its names are its own: no class or attribute is stored, and no
name in a file is imported or run. A change that an older release would misread raises `VERSION`.
"""
