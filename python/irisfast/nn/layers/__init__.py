"""Layers that several models share. With `periodic`, the width axis is an angle and is padded circularly."""
