"""Builds and inspects the galleries that the audit's tests use."""

from dataclasses import replace

from irisfast import Gallery
from irisfast.io.gallery.gallery import Failure


def join_galleries(*galleries):
    """Return the concatenation of `galleries`, with each template named by its index."""
    gallery = Gallery.concatenate(galleries)
    return replace(gallery, names=[str(index) for index in range(len(gallery))])


def add_failures(gallery, count, identity=None):
    failures = [Failure(f"bad{index}", "blank: no contrast") for index in range(count)]
    return replace(gallery, failures=failures, notes={"failure_identities": [identity] * count})


def list_statuses(findings):
    return [finding.status for finding in findings]
