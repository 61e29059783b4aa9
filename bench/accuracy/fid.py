"""Measure a run's FID before and after training, with an extractor that is too slow to use during it.

python -m bench.accuracy.fid RUN... [--extractor timm:inception_v3.tv_in1k] [--images 1000] [--bfloat16]
"""

import numpy as np
import torch
from irisfast.metrics.realism import compute_fid
from irisfast.nn.extractors import load_extractor
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.datasets.templates import TemplateDataset
from irisfast.training.evaluators.sampling import sample_batches, take_images
from irisfast.training.recipes.base.gan import GeneratorRecipe
from irisfast.training.run_directory import RunDirectory

from bench.common.arguments import create_parser


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("runs", nargs="+", help="run directories of generators")
    parser.add_argument("--extractor", default="timm:inception_v3.tv_in1k", help="the feature extractor")
    parser.add_argument("--images", type=int, default=1000, help="maximum number of images per side")
    parser.add_argument("--weights", default="best", help="which weights of each run to load")
    parser.add_argument("--bfloat16", action="store_true", help="run the extractor under autocast")
    parser.add_argument("--trained-only", action="store_true", help="skip the untrained generator")
    options = parser.parse_args()
    extractor = load_extractor(options.extractor)
    real_features = {}  # by the fingerprint of the training data

    def extract_features(images: np.ndarray) -> np.ndarray:
        with torch.autocast("cuda" if torch.cuda.is_available() else "cpu", enabled=options.bfloat16):
            return extractor(images)

    for run in map(RunDirectory, options.runs):
        config = read_config(run)
        data = TemplateDataset.load(run, config.settings)
        trained_recipe, step = load_trained_recipe(run, options.weights, data=data)
        count = min(options.images, len(data.images))
        fingerprint = data.gallery.notes["prepared_from"]
        if fingerprint not in real_features:
            real_images = data.images[np.arange(count) * len(data.images) // count]
            real_features[fingerprint] = extract_features(real_images)
        scores = []
        for recipe in (
            [trained_recipe] if options.trained_only else [config.build_recipe(data).eval(), trained_recipe]
        ):
            if not isinstance(recipe, GeneratorRecipe):
                parser.error(f"{run.path} must be the run of a generator, not of {recipe.name}")
            samples = take_images(
                sample_batches(recipe.sample_images, recipe.model, recipe.settings.geometry, 0), count
            )
            scores.append(f"{compute_fid(extract_features(samples[:count]), real_features[fingerprint]):.4g}")
        print(f"{run.path}, step {step:,}, {count:,} images per side: {' → '.join(scores)}", flush=True)


if __name__ == "__main__":
    main()
