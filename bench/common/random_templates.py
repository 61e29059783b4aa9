"""Random templates for benchmarks of the matcher, whose speed does not depend on the codes' content."""

import numpy as np
from irisfast import Gallery
from irisfast.io.gallery.templates import CodeShape

SHAPE = CodeShape(16, 256, 4)
TEMPLATES_PER_CHUNK = 4096


def create_random_gallery(count: int, seed: int) -> Gallery:
    """Create templates with three quarters of each mask usable, labelled five to an identity."""
    rng = np.random.default_rng(seed)
    words = rng.integers(0, 2**64, (count, *SHAPE.packed), np.uint64)
    words[:, 1] |= rng.integers(0, 2**64, words[:, 1].shape, np.uint64)
    return Gallery.from_packed([words], SHAPE, identities=np.arange(count) // 5)


def create_clustered_gallery(count: int, seed: int) -> Gallery:
    """Create templates in which each four consecutive ones are mates, at a distance of about 0.22.

    They are named like the files of a set with one directory per identity.
    """
    rng = np.random.default_rng(seed)
    chunks = []
    for start in range(0, count, TEMPLATES_PER_CHUNK):
        chunk_size = min(count - start, TEMPLATES_PER_CHUNK)
        noise = rng.integers(0, 2**64, (6, chunk_size, *SHAPE.packed[1:]), np.uint64)
        codes = noise[0, np.arange(chunk_size) // 4] ^ (noise[1] & noise[2] & noise[3])
        chunks.append(np.stack([codes, noise[4] | noise[5]], axis=1))
    names = [f"{index // 4:06}/{index % 4:02}_L.png" for index in range(count)]
    return Gallery.from_packed(chunks, SHAPE, [name[:6] for name in names], names)
