"""Measure recognition accuracy on a labelled set, under each alteration of its images.

python -m bench.accuracy.recognition DATASET [--identity REGEX] [--only NAME ...]
"""

from collections.abc import Sequence

import irisfast
from irisfast.io.datasets.image_set import ImageSet, open_set

from bench.common.alterations import ALTERATIONS
from bench.common.arguments import create_parser
from bench.common.image_sets import alter_images, get_shifts, load_distinct_images, segment_images
from bench.common.tables import print_header, print_row


def print_accuracy_table(images: ImageSet, alteration_names: Sequence[str], preset: str, score: str) -> None:
    segmentations = segment_images(images)
    unaltered_gallery = irisfast.encode(images, preset)
    print_header("Images", "Failures to enrol", "EER", "EER with failures", "d′", "Change in d′")
    for name in alteration_names:
        gallery = irisfast.encode(alter_images(images, segmentations, name), preset)
        result = irisfast.evaluate(gallery, get_shifts(name), score)
        baseline = irisfast.evaluate(unaltered_gallery, get_shifts(name), score)
        print_row(
            name,
            result.failed,
            f"{result.eer:.2%}",
            f"{result.eer_with_failures:.2%}",
            f"{result.d_prime:.1f}",
            f"{result.d_prime / baseline.d_prime - 1:+.0%}",
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("dataset", help="a directory or a manifest")
    parser.add_argument("--identity", help="a regular expression, as for `irisfast encode`")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=ALTERATIONS,
        default=list(ALTERATIONS),
        metavar="NAME",
        help="alterations",
    )
    parser.add_argument("--preset", default="default", help="the encoder's preset")
    parser.add_argument("--score", default="hamming", help="the comparison score")
    options = parser.parse_args()
    try:
        images = load_distinct_images(open_set(options.dataset, identity=options.identity))
        print(f"{len(images)} distinct images; identities: {images.identity_rule}")
        print_accuracy_table(images, options.only, options.preset, options.score)
    except irisfast.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
