"""Audit a run's unfiltered samples, with the default matcher and with two that took no part in training.

    python -m bench.accuracy.identities RUN... --real SET [--unseen SET] [--matcher RUN]

A leak is an image that the audit flags, and a near image lies inside its release threshold.
"""

import argparse
import tempfile
from collections.abc import Iterator

import irisfast
import numpy as np
from irisfast.auditing.results import Audit
from irisfast.inference.generate import generate
from irisfast.io.datasets.image_set import open_set
from irisfast.metrics.features import verify_features
from irisfast.nn.matcher import DeepMatcher

from bench.common.arguments import create_parser


def describe_audit(audit: Audit, preset: str, real_name: str) -> Iterator[str]:
    assert audit.leak_test is not None
    uniqueness = audit.uniqueness
    near_fraction = np.mean(audit.images.matches["distance"] <= audit.leak_test.release_threshold)
    scores = uniqueness.scores
    yield (
        f"{preset} against the {real_name} captures: {audit.verdict}, "
        f"{audit.images.is_flagged.mean():.2%} leaks, {near_fraction:.2%} near, "
        f"{audit.counts['unchecked']:,} unchecked, {uniqueness.distinct:,} distinct of {uniqueness.claimed:,}"
        + ("" if scores is None else f", d′ {scores.d_prime:.2f}, EER {scores.eer:.2%}")
    )
    yield from audit.reasons
    secondary = audit.leak_test.second_opinion
    if secondary is not None and secondary.copying is not None:
        level = secondary.copying.levels[-1]
        sensitivity = "unknown" if secondary.sensitivity is None else f"{secondary.sensitivity:.0%}"
        yield (
            f"deep against the {real_name} captures: {level.observed:.2%} as near as 1% of impostors "
            f"(limit {level.limit:.1%}, sensitivity {sensitivity})"
        )


def evaluate_run(run: str, matcher: DeepMatcher | None, options: argparse.Namespace) -> Iterator[str]:
    """Generate a set, and yield the lines that describe its audits."""
    with tempfile.TemporaryDirectory() as directory:
        result = generate(
            run,
            directory,
            options.identities,
            options.samples,
            weights=options.weights,
            filtered=options.filtered,
        )
        yield result.describe()
        yield from describe_audit(irisfast.audit(directory, options.real), "default", "training")
        if options.unseen:
            audit = irisfast.audit(directory, options.unseen, preset="osiris", matcher=matcher)
            yield from describe_audit(audit, "osiris", "unseen")
    if matcher is not None:
        yield evaluate_deep_matcher(run, matcher, options)


def evaluate_deep_matcher(run: str, matcher: DeepMatcher, options: argparse.Namespace) -> str:
    """Describe the verification scores of upright samples, since the deep matcher searches no rotation."""
    with tempfile.TemporaryDirectory() as directory:
        generate(
            run,
            directory,
            options.identities,
            options.samples,
            angles=[0],
            weights=options.weights,
            filtered=False,
        )
        images = open_set(directory)
        features = matcher([images.read(index) for index in range(len(images))])
    scores = verify_features(features, np.unique(np.array(images.identities), return_inverse=True)[1])
    return f"deep, upright and unfiltered: d′ {scores.d_prime:.2f}, EER {scores.eer:.2%}"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("runs", nargs="+", help="run directories of identity-preserving generators")
    parser.add_argument("--real", required=True, help="the training set")
    parser.add_argument("--unseen", help="a set with other captures of the training identities")
    parser.add_argument("--matcher", help="the run directory of a deep matcher")
    parser.add_argument("--weights", default="best", help="which weights of each run to load")
    parser.add_argument("--filtered", action="store_true", help="apply the filters of `generate`")
    parser.add_argument("--identities", type=int, default=500, help="number of identities to generate")
    parser.add_argument("--samples", type=int, default=5, help="number of images per identity")
    options = parser.parse_args()
    matcher = DeepMatcher(options.matcher) if options.matcher else None
    for run in options.runs:
        print(run, *evaluate_run(run, matcher, options), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
