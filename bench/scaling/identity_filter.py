"""Measure the time that `generate` spends on matching templates, and extrapolate it to a million identities.

    python -m bench.scaling.identity_filter [--identities 10000] [--samples 5] [--real 1000] [--device auto]

The templates are simulated: random codes and masks, with mates that differ in 15% of their bits.
"""

import time

import numpy as np
from irisfast import Gallery
from irisfast.auditing.identities.grouping import create_audit_matcher
from irisfast.inference.generate import MAX_ROUND_IMAGES
from irisfast.inference.identity_filter import KEPT, IdentityFilter
from irisfast.matching.reductions import ReductionSpec
from irisfast.metrics.impostor_tail import ImpostorTailModel
from irisfast.runtime.options import ExecutionOptions

from bench.common.arguments import add_execution_arguments, create_parser
from bench.common.random_templates import SHAPE

EXTRAPOLATED_IDENTITY_COUNT = 1_000_000
IMPOSTOR_TAIL = ImpostorTailModel(anchor=0.408, scale=0.0063)  # as fitted to IIT Delhi


def create_templates(rng: np.random.Generator, identity_count: int, sample_count: int) -> Gallery:
    codes = rng.integers(2, size=(identity_count, *SHAPE), dtype=bool).repeat(sample_count, axis=0)
    noise = rng.random(codes.shape, np.float32)
    return Gallery.from_arrays(codes ^ (noise < 0.08), noise < 0.7)


def count_pairs(image_count: int, real_count: int) -> float:
    return image_count * real_count + image_count * (image_count - 1) / 2


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--identities", type=int, default=10_000, help="number of candidate identities")
    parser.add_argument("--samples", type=int, default=5, help="number of templates per identity")
    parser.add_argument("--real", type=int, default=1000, help="number of real templates")
    add_execution_arguments(parser)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    matcher = create_audit_matcher(SHAPE, ExecutionOptions(options.device, options.threads))
    real = create_templates(rng, options.real, 1)
    image_count = options.identities * options.samples
    identity_filter = IdentityFilter(matcher, IMPOSTOR_TAIL, image_count, options.samples)
    round_size = MAX_ROUND_IMAGES // options.samples
    accepted_count = 0
    wall_seconds = 0.0
    cpu_seconds = 0.0
    for start in range(0, options.identities, round_size):
        candidates = create_templates(rng, min(round_size, options.identities - start), options.samples)
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        matcher.reduce_pairs(candidates, real, ReductionSpec(k=1))
        accepted_count += int((identity_filter.filter_identities(candidates) == KEPT).sum())
        wall_seconds += time.perf_counter() - wall_start
        cpu_seconds += time.process_time() - cpu_start

    pair_count = count_pairs(image_count, options.real)
    extrapolated_pair_count = count_pairs(EXTRAPOLATED_IDENTITY_COUNT * options.samples, options.real)
    cpu_hours = cpu_seconds * extrapolated_pair_count / pair_count / 3600
    print(
        f"{accepted_count:,} of {options.identities:,} × {options.samples} accepted: {wall_seconds:.1f} s, "
        f"{cpu_seconds:.1f} s of CPU, {pair_count:.3g} pairs"
    )
    print(
        f"{EXTRAPOLATED_IDENTITY_COUNT:,} identities need {extrapolated_pair_count:.3g} pairs: "
        f"{cpu_hours:,.0f} CPU hours at this rate"
    )


if __name__ == "__main__":
    main()
