"""Audits of a synthetic set: leaks of real eyes, distinct identities, and the releasable subset."""
