"""Trains each arm of an experiment once per seed, with identical settings, and compares the arms."""

import hashlib
import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from irisfast.encoding.segmenters import get_segmenter_name
from irisfast.errors import InputError, RunError
from irisfast.experiments.comparisons import Arm, ArmComparator, ComparisonPlan, MetricFunction
from irisfast.experiments.image_table import Role
from irisfast.experiments.preparation import ExperimentConfig
from irisfast.experiments.results import Utility
from irisfast.experiments.train_test_split import TrainTestSplit
from irisfast.nn.devices import resolve_torch_device, set_torch_threads
from irisfast.runtime.files import atomic_write
from irisfast.training.config import load_trained_recipe, read_config
from irisfast.training.datasets.images import ImageDataset
from irisfast.training.recipes.base.detector import compute_row_outputs
from irisfast.training.run_directory import RunDirectory
from irisfast.training.settings import PER_CALL_SETTINGS, Settings
from irisfast.training.trainer import train

logger = logging.getLogger(__name__)

RECORD_FILE = "experiment.json"
DATA_DIGEST_KEY = "the images, their labels or the split"  # stored in RECORD_FILE, and quoted in an error
# These concern the machine, the logging or a single run, and so do not define an experiment.
_IGNORED_SETTINGS = (
    *PER_CALL_SETTINGS,
    "seed",
    "log_every",
    "evaluate_every",
    "checkpoint_seconds",
    "validation",
    "bona_fide",
)


@dataclass(frozen=True, eq=False)
class ExperimentRunner:
    """Runs an experiment in the output's private directory, from which a repeated call resumes."""

    config: ExperimentConfig
    split: TrainTestSplit
    test_rows: np.ndarray  # the table's rows to which each trial's labels refer
    is_attack: np.ndarray  # bool (N,)
    is_usable: np.ndarray  # bool (N,): the rows that the task can train or test on

    def run_comparisons(
        self,
        task: str,
        plans: Sequence[ComparisonPlan],
        compute_metrics: MetricFunction,
        skipped: Mapping[str, str],
    ) -> Utility:
        """Train the arms that have no outputs yet, and evaluate `plans`. The result reports `skipped`."""
        config = self.config
        self._check_and_write_record()
        arms = list({trial.arm.name: trial.arm for plan in plans for trial in plan.trials}.values())
        self._train_arms(arms)
        comparator = ArmComparator(self.split, self.test_rows, compute_metrics, self._load_outputs)
        first_run = self._get_run_directory(arms[0], config.seeds[0])
        separate_test = bool((self.split.table.roles == Role.TEST).any())
        return Utility(
            task=task,
            comparisons=[comparator.compare_trials(plan) for plan in plans],
            skipped=skipped,
            recipe=config.recipe.name,
            settings=_select_defining_settings(read_config(first_run, config.recipe).settings),
            seeds=list(config.seeds),
            sets=self._count_sets(separate_test),
            separate_test=separate_test,
            overlap_threshold=self.split.links.threshold,
        )

    def _train_arms(self, arms: Sequence[Arm]) -> None:
        test_images = self._prepare_test_images()
        for arm_number, arm in enumerate(arms, 1):
            for seed in self.config.seeds:
                if not self._get_outputs_path(arm, seed).exists():
                    logger.info("Arm %d of %d (%s), seed %d", arm_number, len(arms), arm.name, seed)
                    self._train_model(arm, seed, test_images)
            shutil.rmtree(
                self._get_run_directory(arm, self.config.seeds[0]).data_directory, ignore_errors=True
            )

    def _prepare_test_images(self) -> np.ndarray:
        directory = RunDirectory(self.config.private_directory / "test")
        ImageDataset.prepare(
            self.split.table.create_image_set(self.test_rows), directory, self.config.settings
        )
        images = ImageDataset.load(directory, self.config.settings).images
        if len(images) < len(self.test_rows):
            raise RunError(
                f"{len(self.test_rows) - len(images):,} test images became unreadable after they were "
                "encoded: run the experiment again"
            )
        return images

    def _train_model(self, arm: Arm, seed: int, test_images: np.ndarray) -> None:
        """Train one model, and keep only its weights and outputs: dozens of checkpoints would fill a disk."""
        config = self.config
        run = self._get_run_directory(arm, seed)
        images = self.split.table.create_image_set(arm.rows, arm.domains)
        if not train(config.recipe, images, run, {**config.setting_values, "seed": seed}).finished:
            raise RunError("training reached its time limit: run the same experiment again to resume")
        model = load_trained_recipe(run, "newest")[0].model.to(resolve_torch_device(config.settings.device))
        with set_torch_threads(config.settings.threads):
            outputs = compute_row_outputs(model, test_images, np.arange(len(test_images)))
        with atomic_write(self._get_outputs_path(arm, seed), private=True) as file:
            np.save(file, outputs)
        for directory in (run.checkpoint_directory, run.path / "helpers"):
            shutil.rmtree(directory, ignore_errors=True)

    def _get_run_directory(self, arm: Arm, seed: int) -> RunDirectory:
        """Return a model's run directory. All seeds of an arm share one copy of the prepared images."""
        arm_directory = self.config.private_directory / "runs" / arm.name
        return RunDirectory(arm_directory / f"seed-{seed}", arm_directory / "data")

    def _get_outputs_path(self, arm: Arm, seed: int) -> Path:
        return self._get_run_directory(arm, seed).path / "test.npy"

    def _load_outputs(self, arm: Arm) -> list[np.ndarray]:
        return [np.load(self._get_outputs_path(arm, seed)) for seed in self.config.seeds]

    def _check_and_write_record(self) -> None:
        """Reject earlier arms that are not comparable with this call's. Seeds and protocols may be added."""
        config = self.config
        record = {
            "recipe": config.recipe.name,
            "segmenter": get_segmenter_name(config.segmenter),
            "seed": config.settings.seed,
            **_select_defining_settings(config.settings),
            DATA_DIGEST_KEY: self._compute_data_digest(),
        }
        path = config.private_directory / RECORD_FILE
        if path.exists() and any(config.private_directory.glob("runs/*/*/**/*.safetensors")):
            stored_record = json.loads(path.read_text(encoding="utf-8"))
            if changed_keys := [key for key in record if record[key] != stored_record.get(key)]:
                raise InputError(
                    f"{config.output_directory} holds another experiment, which differs in "
                    f"{changed_keys[0]}: choose a new output directory"
                )
        with atomic_write(path, "w", private=True, encoding="utf-8") as file:
            json.dump(record, file, indent=2)

    def _compute_data_digest(self) -> str:
        """Hash the images, labels and split. The digest is stored, so the hashed text must not change."""
        table = self.split.table
        columns = table.pixel_digests, table.identities, table.domains, self.is_attack, self.split.is_train
        content = [column[table.roles != Role.SOURCES].tolist() for column in columns]
        test_digests = table.pixel_digests[self.test_rows].tolist()
        return hashlib.sha256(repr([content, test_digests]).encode()).hexdigest()

    def _count_sets(self, separate_test: bool) -> dict[str, dict[str, Any]]:
        split = self.split
        table = split.table
        subsets = {
            "train": (split.is_train, Role.REAL),
            "test": (split.is_test, Role.TEST if separate_test else Role.REAL),
            "synthetic": (split.is_synthetic, Role.SYNTHETIC),
            "sources": (table.roles == Role.SOURCES, Role.SOURCES),
        }
        return {
            name: {
                "images": int(is_member.sum()),
                "subjects": split.count_subjects(is_member),
                "unused": int((is_member & ~self.is_usable).sum()) if role != Role.SOURCES else None,
                "without_template": int((is_member & ~table.has_template).sum()),
                "unreadable": table.unreadable_counts[role] if name != "test" or separate_test else 0,
                "simulated": role in table.simulated_roles,
            }
            for name, (is_member, role) in subsets.items()
        }


def _select_defining_settings(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if name not in _IGNORED_SETTINGS}
