"""Train small translators on simulated domains, and evaluate their translations of unseen identities.

    python -m bench.accuracy.translation WORK [RECIPE...] [--picture FILE]

Sets and runs stay in WORK, so a second call only evaluates. Domains are predicted by a classifier with an
independent architecture, trained on the translators' training set. An image without a template counts as
not identified.
"""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import irisfast
import numpy as np
import torch
from irisfast import Gallery
from irisfast.inference.translate import translate
from irisfast.io.datasets.domains import BONA_FIDE
from irisfast.io.datasets.image_set import ImageSet, open_set
from irisfast.nn.geometry import ViewTransform, locate_iris, normalize_pixels
from irisfast.simulation import ATTACKS, simulate_eye
from irisfast.simulation.sets import write_simulated_set
from irisfast.training.config import read_config
from irisfast.training.recipes.base.translator import DomainDataset
from irisfast.training.run_directory import RunDirectory
from irisfast.training.trainer import train
from safetensors.torch import load_file, save_file
from torch import nn

from bench.common.arguments import create_parser
from bench.common.tables import print_header, print_row

SETTINGS: dict[str, Any] = {
    "size": 64,
    "steps": 2000,
    "precision": "bfloat16",
    "fid_images": 64,
    "device": "cpu",
}
RECIPE_SETTINGS: dict[str, dict[str, int]] = {
    "citgan": {},
    "stargan2": {},
    "mid-stylegan": {"steps": 4000, "matcher_steps": 200},
}
UNSEEN_SEED = 1
CLASSIFIER_STEP_COUNT = 500
CLASSIFIER_BATCH_SIZE = 32
MATCHING_HEIGHT = 256  # pixels, to which images are enlarged for the segmenter
PICTURE_WIDTH = 640


@dataclass(frozen=True)
class LabelledImages:
    pixels: np.ndarray  # uint8 (N, H, W), in the model's view
    domains: np.ndarray
    identities: np.ndarray

    def take(self, indices: np.ndarray) -> "LabelledImages":
        return LabelledImages(self.pixels[indices], self.domains[indices], self.identities[indices])


@dataclass(frozen=True)
class TranslationEvaluator:
    data: DomainDataset
    classifier: nn.Module
    gallery: Gallery  # another capture of each unseen identity, named by that identity

    def check_domains(self, images: LabelledImages) -> np.ndarray:
        """Return whether the classifier predicts the labelled domain of each image."""
        logits = self.classifier(normalize_pixels(torch.tensor(images.pixels[:, None])))
        return np.array(self.data.domains)[logits.argmax(dim=1).numpy()] == images.domains

    def compute_identification_rate(self, images: LabelledImages) -> float:
        """Return the fraction of images whose nearest gallery template has their identity."""
        restored = self.data.view_transform.restore_aspect_ratio(images.pixels)
        scale = MATCHING_HEIGHT / restored.shape[1]
        probes = irisfast.encode(
            [cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC) for image in restored]
        )
        nearest = np.array(self.gallery.names, int)[irisfast.search(probes, self.gallery).index[:, 0]]
        return float((nearest == images.identities[np.array(probes.names, int)]).sum() / len(restored))


def load_classifier(data: DomainDataset, path: Path, step_count: int) -> nn.Module:
    """Load the domain classifier from `path`, after training it if that file does not exist."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for in_channels, out_channels in [(1, 16), (16, 32), (32, 64), (64, 64)]:
        convolution = nn.Conv2d(in_channels, out_channels, 3, 2, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU()]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(data.domains)))
    if not path.exists():
        images = normalize_pixels(torch.tensor(data.images[:, None]))
        labels = torch.tensor(data.labels[1])
        optimizer = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=step_count)
        for step in range(step_count):
            rows = torch.randint(len(images), (CLASSIFIER_BATCH_SIZE,))
            batch = images[rows].flip(3) if step % 2 else images[rows]
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), labels[rows]).backward()
            optimizer.step()
            schedule.step()
        save_file(network.state_dict(), path)
    network.load_state_dict(load_file(path))
    return network.eval().requires_grad_(False)


def load_images(images: ImageSet, view_transform: ViewTransform, is_cropped: bool) -> LabelledImages:
    """Read a set in the model's view. Translated images are cropped to it already."""
    pixels = [
        view_transform.transform_image(image, None if is_cropped else locate_iris(image, view_transform.view))
        for image in map(images.read, range(len(images)))
    ]
    return LabelledImages(
        np.stack(pixels), np.array(images.columns["domain"]), np.array(images.identities, int)
    )


def translate_set(
    run_directory: Path, name: str, images: ImageSet, domains: Sequence[str], **options: Any
) -> tuple[ImageSet, float]:
    """Return the translations of `images`, and how many were written per CPU second."""
    output_directory = run_directory.with_name(f"{run_directory.name}-{name}")
    shutil.rmtree(output_directory, ignore_errors=True)
    start_time = time.process_time()
    result = translate(run_directory, images, output_directory, domains, device="cpu", **options)
    throughput = sum(result.counts.values()) / (time.process_time() - start_time)
    return open_set(output_directory / "manifest.csv"), throughput


def print_attack_table(run_directory: Path, unseen: ImageSet, evaluator: TranslationEvaluator) -> np.ndarray:
    """Evaluate translations from bona fide into each attack. Return one source and its translations."""
    view_transform = evaluator.data.view_transform
    attacks = list(ATTACKS)
    originals = load_images(unseen, view_transform, is_cropped=False)
    sampled_set, _ = translate_set(run_directory, "sampled", unseen, attacks, source=BONA_FIDE)
    guided_set, _ = translate_set(
        run_directory, "guided", unseen, attacks, source=BONA_FIDE, references=unseen
    )
    sampled = load_images(sampled_set, view_transform, is_cropped=True)
    guided = load_images(guided_set, view_transform, is_cropped=True)
    print(f"classifier accuracy on unseen simulated images: {evaluator.check_domains(originals).mean():.1%}")
    print_header(
        "Bona fide to", "Sampled style", "Guided style", "Identified", "Identified, simulated attack"
    )
    for name, domains in [*((attack, [attack]) for attack in attacks), ("all", attacks)]:
        is_selected = np.isin(sampled.domains, domains)
        rates = (
            evaluator.check_domains(sampled.take(is_selected)).mean(),
            evaluator.check_domains(guided.take(is_selected)).mean(),
            evaluator.compute_identification_rate(sampled.take(is_selected)),
            evaluator.compute_identification_rate(originals.take(np.isin(originals.domains, domains))),
        )
        print_row(name, *(f"{rate:.1%}" for rate in rates))
    sources = originals.take(originals.domains == BONA_FIDE)
    print(f"\nsources identified: {evaluator.compute_identification_rate(sources):.1%}")
    print(f"two styles differ by {np.abs(sampled.pixels.astype(int) - guided.pixels).mean():.1f} grey levels")
    examples = np.concatenate([sources.pixels[:1], sampled.pixels[sampled.identities == 0]])
    return np.hstack(list(view_transform.restore_aspect_ratio(examples)))


def print_all_pairs_accuracy(run_directory: Path, unseen: ImageSet, evaluator: TranslationEvaluator) -> None:
    domains = list(evaluator.data.domains)
    translated_set, throughput = translate_set(run_directory, "all", unseen, domains)
    translated = load_images(translated_set, evaluator.data.view_transform, is_cropped=True)
    source_domains = np.array([path.split("/")[0] for path in translated_set.columns["source"]])
    translated = translated.take(source_domains != translated.domains)
    is_correct = evaluator.check_domains(translated)
    by_target = ", ".join(
        f"{domain} {is_correct[translated.domains == domain].mean():.0%}" for domain in domains
    )
    print(f"between all pairs of domains: {is_correct.mean():.1%}; into {by_target}")
    print(f"translate: {throughput:.0f} images per CPU second\n")


def open_simulated_set(directory: Path, identity_count: int, sample_count: int, seed: int) -> ImageSet:
    """Open a set with `sample_count` images per identity and domain, after writing it if it is missing."""
    manifest = directory / "manifest.csv"
    if not manifest.exists():
        write_simulated_set(
            directory, identity_count, sample_count, seed, attacks=dict.fromkeys(ATTACKS, sample_count)
        )
    return open_set(manifest)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("work", type=Path, help="the directory for sets and runs")
    parser.add_argument("recipes", nargs="*", default=list(RECIPE_SETTINGS), help="translators to train")
    parser.add_argument("--picture", help="an image file with a source and its translations for each recipe")
    parser.add_argument("--steps", type=int, help="maximum number of training steps for each network")
    parser.add_argument("--identities", type=int, default=100, help="number of training identities")
    parser.add_argument("--unseen-identities", type=int, default=50, help="number of test identities")
    options = parser.parse_args()

    def limit_steps(step_count: int) -> int:
        return min(step_count, options.steps or step_count)

    training_directory = options.work / "train"
    open_simulated_set(training_directory, options.identities, 2, 0)
    unseen = open_simulated_set(options.work / "unseen", options.unseen_identities, 1, UNSEEN_SEED)
    gallery = irisfast.encode(
        [simulate_eye(identity, 1, UNSEEN_SEED).image for identity in range(options.unseen_identities)]
    )
    picture_rows = []
    for name in options.recipes:
        settings = SETTINGS | RECIPE_SETTINGS[name]
        settings |= {key: limit_steps(value) for key, value in settings.items() if key.endswith("steps")}
        run = RunDirectory(options.work / name)
        start_time = time.process_time()
        result = train(name, training_directory, run.path, settings)
        print(
            f"{name}: steps {result.first_step} to {result.step} in {time.process_time() - start_time:.0f} "
            "CPU s"
        )

        data = DomainDataset.load(run, read_config(run).settings)
        step_count = limit_steps(CLASSIFIER_STEP_COUNT)
        classifier_path = options.work / f"classifier-{data.view_transform.view}-{step_count}.safetensors"
        evaluator = TranslationEvaluator(data, load_classifier(data, classifier_path, step_count), gallery)
        row = print_attack_table(run.path, unseen, evaluator)
        print_all_pairs_accuracy(run.path, unseen, evaluator)
        size = PICTURE_WIDTH, PICTURE_WIDTH * row.shape[0] // row.shape[1]
        picture_rows.append(cv2.resize(row, size, interpolation=cv2.INTER_CUBIC))
    if options.picture:
        cv2.imwrite(options.picture, np.vstack(picture_rows))


if __name__ == "__main__":
    main()
