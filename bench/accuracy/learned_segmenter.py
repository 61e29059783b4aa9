"""Compare learned segmenters with the built-in one, on the simulator's ground truth and on a labelled set.

    python -m bench.accuracy.learned_segmenter RUN... [--images SET [--only ALTERATION ...]]

The runs must all segment eyes, or all strips. Strips are unwrapped from the eyes, once for all segmenters.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import irisfast
import numpy as np
from irisfast.encoding.quality import fit_circles
from irisfast.encoding.segmentation import segment_image, segment_polar
from irisfast.encoding.segmenters import Segmenter
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.nn.segmenter import LearnedSegmenter
from irisfast.simulation import simulate_eye

from bench.common.alterations import ALTERATIONS
from bench.common.arguments import create_parser
from bench.common.image_sets import alter_images, get_shifts, load_distinct_images, segment_images
from bench.common.tables import print_header, print_row


def print_ground_truth_table(segmenters: Mapping[str, Segmenter], polar: bool, count: int) -> None:
    """Score `count` simulated eyes. A boundary's error is its points' mean displacement, in iris radii."""
    eyes = [simulate_eye(identity, 0, seed=1, camera="varied") for identity in range(count)]
    images = [eye.image for eye in eyes]
    true_masks = [eye.mask for eye in eyes]
    if polar:
        strips = [irisfast.unwrap([eye.image], [eye.boundaries], [eye.mask]) for eye in eyes]
        images = [strip.images[0] for strip in strips]
        true_masks = [strip.masks[0] for strip in strips]
    print_header("Segmenter", "Failures", "Mask IoU", "Occlusions masked" if polar else "Pupil, limbus error")
    for name, segmenter in segmenters.items():
        results = {index: result for index, result in enumerate(map(segmenter, images)) if not result.failure}
        if not results:
            print_row(name, count, "", "")
            continue
        mask_pairs = [(result.mask, true_masks[index]) for index, result in results.items()]
        iou = np.mean(
            [(actual & expected).sum() / (actual | expected).sum() for actual, expected in mask_pairs]
        )
        if polar:
            is_missed = np.concatenate([actual[~expected] for actual, expected in mask_pairs])
            last_cell = f"{1 - is_missed.mean():.1%}"
        else:
            errors = [
                np.linalg.norm(result.boundaries - eyes[index].boundaries, axis=2)
                / fit_circles(eyes[index].boundaries)[1, 2]
                for index, result in results.items()
            ]
            pupil_error, limbus_error = np.mean(errors, axis=(0, 2))
            last_cell = f"{pupil_error:.1%}, {limbus_error:.1%}"
        print_row(name, count - len(results), f"{iou:.3f}", last_cell)


def unwrap_images(images: ImageSet) -> ImageSet:
    """Return the strips of the images on which the built-in segmenter succeeds."""
    strips = {
        index: irisfast.unwrap([images.images[index]], [segmentation.boundaries]).images[0]
        for index, segmentation in enumerate(segment_images(images))
        if not segmentation.failure
    }
    return replace(images.take(list(strips)), images=list(strips.values()))


def print_matching_table(
    segmenters: Mapping[str, Segmenter], polar: bool, images: ImageSet, alteration_names: Sequence[str]
) -> None:
    segmentations = segment_images(images)
    print_header(
        "Images", "Segmenter", "Failures to enrol", "EER", "EER with failures", "d′", "CPU ms per image"
    )
    for alteration_name in alteration_names:
        inputs = alter_images(images, segmentations, alteration_name)
        if polar:
            inputs = unwrap_images(inputs)
        for name, segmenter in segmenters.items():
            start_time = time.process_time()
            gallery = irisfast.encode(inputs, polar=polar, segmenter=segmenter)
            milliseconds = 1000 * (time.process_time() - start_time) / len(inputs)
            if not len(gallery):
                print_row(alteration_name, name, len(inputs), "", "", "", f"{milliseconds:.1f}")
                continue
            result = irisfast.evaluate(gallery, get_shifts(alteration_name))
            print_row(
                alteration_name,
                name,
                result.failed,
                f"{result.eer:.2%}",
                f"{result.eer_with_failures:.2%}",
                f"{result.d_prime:.1f}",
                f"{milliseconds:.1f}",
            )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="run directories of segmenters")
    parser.add_argument("--images", help="a directory or a manifest of eyes, with identities")
    parser.add_argument("--only", nargs="+", choices=ALTERATIONS, default=["unaltered"], help="alterations")
    parser.add_argument(
        "--simulated", type=int, default=300, help="number of eyes, each from a random camera"
    )
    options = parser.parse_args()
    learned = {run.name: LearnedSegmenter(run, "cpu") for run in options.runs}
    polar = any(segmenter.polar for segmenter in learned.values())
    segmenters: dict[str, Segmenter] = {"built-in": segment_polar if polar else segment_image, **learned}
    if options.simulated:
        print_ground_truth_table(segmenters, polar, options.simulated)
    if options.images:
        print_matching_table(segmenters, polar, load_distinct_images(open_set(options.images)), options.only)


if __name__ == "__main__":
    main()
