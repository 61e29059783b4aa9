"""`audit` and `audit_sets`: the leak test, the identity count and realism, for whole sets."""

from collections.abc import Mapping, Sequence
from typing import Any

from irisfast.auditing.calibration.real_set import FALSE_ALARM
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.auditing.identities.uniqueness import measure_uniqueness
from irisfast.auditing.leaks.detector import LeakDetector, check_false_alarm
from irisfast.auditing.leaks.findings import Findings
from irisfast.auditing.leaks.secondary_matcher import FeatureMatcher
from irisfast.auditing.loading import DatasetOptions, load_datasets
from irisfast.auditing.realism import RealismEvaluator
from irisfast.auditing.results import Audit
from irisfast.encoding.presets import Preset
from irisfast.encoding.segmenters import Segmenter
from irisfast.errors import InputError
from irisfast.io.sources import UnionSource
from irisfast.metrics.realism import Embedder
from irisfast.runtime.options import ExecutionOptions

DEFAULT_SET_NAME = "synthetic"


def audit(
    synthetic: UnionSource,
    real: UnionSource | None = None,
    *,
    holdout: UnionSource | None = None,
    false_alarm: float = FALSE_ALARM,
    embedder: Embedder | None = None,
    matcher: FeatureMatcher | None = None,
    preset: str | Preset | None = None,
    polar: bool = False,
    segmenter: Segmenter | Sequence[Segmenter] | None = None,
    device: str = "auto",
    threads: int | None = None,
    client: Any = None,
    identity: str | None = None,
    flip: str | None = None,
    real_identity: str | None = None,
    real_polar: bool = False,
) -> Audit:
    """Check a synthetic set for the eyes of a `real` one, and count its identities.

    Each set is a Gallery, or anything that `encode` takes. A list of sets stands for their union.

    - `holdout`: real eyes that the generator never saw.
    - `false_alarm`: the maximum probability that the whole audit flags any impostor.
    - `embedder`: a feature extractor, with which realism is measured too.
    - `matcher`: a secondary matcher, such as an `irisfast.nn.matcher.DeepMatcher`.
    - `polar`: the synthetic images are strips, even if they lack that shape.
    - `segmenter`: replaces the built-in one. A list may hold one for eyes and one for strips.
    - `identity`, `flip`: the options of `encode`, for the synthetic set.
    - `real_identity`, `real_polar`: `identity` and `polar` for the real set and the holdout.
    """
    (result,) = audit_sets(
        {DEFAULT_SET_NAME: synthetic},
        real,
        holdout=holdout,
        false_alarm=false_alarm,
        embedder=embedder,
        matcher=matcher,
        preset=preset,
        polar=polar,
        segmenter=segmenter,
        device=device,
        threads=threads,
        client=client,
        identity=identity,
        flip=flip,
        real_identity=real_identity,
        real_polar=real_polar,
    )
    return result


def audit_sets(
    synthetic_sets: Mapping[str, UnionSource],
    real: UnionSource | None = None,
    *,
    holdout: UnionSource | None = None,
    false_alarm: float = FALSE_ALARM,
    embedder: Embedder | None = None,
    matcher: FeatureMatcher | None = None,
    preset: str | Preset | None = None,
    polar: bool = False,
    segmenter: Segmenter | Sequence[Segmenter] | None = None,
    device: str = "auto",
    threads: int | None = None,
    client: Any = None,
    identity: str | None = None,
    flip: str | None = None,
    real_identity: str | None = None,
    real_polar: bool = False,
) -> list[Audit]:
    """Audit several named synthetic sets against one real set, for a report that compares them.

    The options are those of `audit`, and `false_alarm` applies to each set.
    """
    check_false_alarm(false_alarm)
    if not synthetic_sets:
        raise InputError("synthetic_sets is empty: give at least one set")
    if real is None and any(option is not None for option in (holdout, embedder, matcher)):
        raise InputError("a holdout, a second matcher and the realism metrics need a real set")
    execution = ExecutionOptions.from_call(device, threads, client)
    requests = [
        DatasetOptions(source, identity, polar, flip, keep_repeats=True) for source in synthetic_sets.values()
    ]
    requests += [
        DatasetOptions(source, real_identity, real_polar) for source in (real, holdout) if source is not None
    ]
    datasets = load_datasets(requests, execution, preset, segmenter, require_segmenters=True)
    references = datasets[len(synthetic_sets) :]
    audit_matcher = create_audit_matcher(datasets[0].gallery.shape, execution)

    detector = None
    realism_evaluator = None
    if references:
        detector = LeakDetector(
            references[0],
            holdout=references[1] if holdout is not None else None,
            false_alarm=false_alarm,
            matcher=matcher,
            device=device,
            threads=threads,
            client=client,
        )
        if embedder is not None:
            realism_evaluator = RealismEvaluator(embedder, detector.real, detector.calibration)
    audits = []
    for name, dataset in zip(synthetic_sets, datasets, strict=False):
        realism = None if realism_evaluator is None else realism_evaluator.evaluate(dataset)
        if detector is None:
            findings = Findings.create_unchecked(dataset)
            uniqueness = measure_uniqueness(dataset.gallery, audit_matcher, None)
            leak_test = None
        else:
            findings, uniqueness, leak_test = detector.test_dataset(dataset, execution)
        comparison = audit_matcher.create_config(dataset.gallery, dataset.gallery)
        audits.append(Audit(name, comparison, findings, uniqueness, leak_test, realism))
    return audits
