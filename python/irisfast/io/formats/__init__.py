"""Readers and writers of images, tables, boundaries and other tools' templates.

Each file format has one module here. `irisfast.io.datasets.image_set` builds image sets from them.
"""
