"""The PAD protocols of Yadav's thesis (2024): the training and test images of each arm.

Section numbers refer to that thesis.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from irisfast.experiments.comparisons import Arm, ComparisonPlan, Trial
from irisfast.experiments.train_test_split import TrainTestSplit
from irisfast.io.datasets.domains import BONA_FIDE
from irisfast.training.datasets.splits import select_held_out_groups

SYNTHETIC_IRIS_ATTACK = "irises"  # the attack type of synthetic bona fide images, in "as-attack"
SHUFFLE_STREAM = 8  # the random stream, on which the arms of stored experiments depend

RowsByDomain: TypeAlias = Mapping[str, np.ndarray]


class ProtocolNotApplicableError(Exception):
    """The sets lack the images that a protocol needs."""


class PadPlanner:
    """Plans each protocol. `domains` holds BONA_FIDE, an attack type or "" for each row of the table."""

    def __init__(self, split: TrainTestSplit, domains: np.ndarray, test_fraction: float, seed: int) -> None:
        shuffled_rows = np.random.default_rng([seed, SHUFFLE_STREAM]).permutation(len(domains))

        def group_by_domain(is_selected: np.ndarray) -> RowsByDomain:
            names = sorted(set(domains[is_selected]) - {""})
            return {name: shuffled_rows[(is_selected & (domains == name))[shuffled_rows]] for name in names}

        self._real = group_by_domain(split.is_train)
        self._synthetic = group_by_domain(split.is_synthetic)
        self._attack_types = [domain for domain in self._real if domain != BONA_FIDE]
        self._baseline = _create_arm("baseline", self._real)

        # A synthetic iris may be tested only if it shows no training subject, as a translated one can.
        iris_rows = self._synthetic.get(BONA_FIDE, np.empty(0, np.int64))
        groups = split.links.groups
        is_eligible = ~np.isin(groups[iris_rows], groups[split.is_train])
        is_held_out = select_held_out_groups(
            groups[iris_rows], np.zeros(len(iris_rows)), test_fraction, seed, is_eligible
        )
        self._training_iris_rows = iris_rows[~is_held_out]
        real_test_rows = np.flatnonzero(split.is_test & (domains != ""))
        self.test_rows = np.concatenate([real_test_rows, iris_rows[is_held_out]])
        self._is_synthetic_test = split.is_synthetic[self.test_rows]
        self._real_labels = np.where(self._is_synthetic_test, "", domains[self.test_rows].astype(str))

    def plan_baseline(self) -> list[ComparisonPlan]:
        return [self._compare_with_baseline("baseline", "Baseline", {})]

    def plan_augmented(self) -> list[ComparisonPlan]:
        """Add all synthetic images to the training set (section 6.4.3)."""
        arms = {"Real + synthetic": _create_arm("augmented", self._real, self._synthetic)}
        return [self._compare_with_baseline("augmented", "Synthetic images added", arms)]

    def plan_replaced(self) -> list[ComparisonPlan]:
        """Replace half and then all of the real attacks (section 3.3.3, experiments 2 and 3).

        An attack type without synthetic images keeps its real ones.
        """
        attacks = self._list_synthetic_attack_types()
        half_counts = {
            attack: min(len(self._real[attack]) // 2, len(self._synthetic[attack])) for attack in attacks
        }
        half_replaced = _create_arm(
            "half-replaced",
            {domain: rows[half_counts.get(domain, 0) :] for domain, rows in self._real.items()},
            {attack: self._synthetic[attack][:count] for attack, count in half_counts.items()},
        )
        replacements = {attack: self._select_replacement_rows(attack) for attack in attacks}
        fully_replaced = _create_arm("replaced", {**self._real, **replacements})
        arms = {"Half synthetic": half_replaced, "All synthetic": fully_replaced}
        return [self._compare_with_baseline("replaced", "Synthetic attacks in place of real ones", arms)]

    def plan_balanced(self) -> list[ComparisonPlan]:
        """Fill each attack type to the size of the largest (section 3.3.3, experiment 4)."""
        max_count = max(len(self._real[attack]) for attack in self._attack_types)
        added_rows = {
            attack: self._synthetic[attack][: max_count - len(self._real[attack])]
            for attack in self._list_synthetic_attack_types()
        }
        if not any(map(len, added_rows.values())):
            raise ProtocolNotApplicableError("the synthetic set has no images of a minority attack type")
        arms = {"Rare attacks filled up": _create_arm("balanced", self._real, added_rows)}
        return [self._compare_with_baseline("balanced", "Attacks balanced with synthetic ones", arms)]

    def plan_unseen(self) -> list[ComparisonPlan]:
        """Test each attack type in turn, with its real images left out of training (section 2.4.4)."""
        plans = []
        for index, attack in enumerate(sorted(set(self._real_labels.tolist()) - {"", BONA_FIDE})):
            other_rows = {domain: rows for domain, rows in self._real.items() if domain != attack}
            if len(other_rows) < 2:
                continue
            labels = np.where(np.isin(self._real_labels, [BONA_FIDE, attack]), self._real_labels, "")
            unseen_arm = (
                _create_arm(f"unseen-{index}", other_rows) if attack in self._real else self._baseline
            )
            trials = [Trial("Never seen", unseen_arm, labels)]
            if attack in self._synthetic:
                arm = _create_arm(f"unseen-{index}-synthetic", other_rows, {attack: self._synthetic[attack]})
                trials.append(Trial("Seen only as synthetic", arm, labels))
            if attack in self._real:
                trials.append(Trial("Seen as real", self._baseline, labels))
            plans.append(ComparisonPlan("unseen", f"Unseen attack: {attack}", trials))
        if not plans:
            raise ProtocolNotApplicableError("it needs at least two real attack types")
        return plans

    def plan_as_bona_fide(self) -> list[ComparisonPlan]:
        """Use synthetic irises as the bona fide class (section 2.4.3.2, experiments 1 and 2)."""
        self._require_synthetic_irises()
        arm = _create_arm("as-bona-fide", {**self._real, BONA_FIDE: self._select_replacement_rows(BONA_FIDE)})
        trials = [
            Trial("Real", self._baseline, self._real_labels),
            Trial("Synthetic in training", arm, self._real_labels),
        ]
        if self._is_synthetic_test.any():
            labels = np.where(self._is_synthetic_test, BONA_FIDE, self._real_labels)
            trials.append(Trial("Synthetic in the test", self._baseline, labels))
        return [ComparisonPlan("as-bona-fide", "Synthetic irises as bona fide", trials)]

    def plan_as_attack(self) -> list[ComparisonPlan]:
        """Use synthetic irises as the attack class (section 2.4.3.3, experiments 4 and 3)."""
        self._require_synthetic_irises()
        if not self._is_synthetic_test.any():
            raise ProtocolNotApplicableError(
                "no synthetic iris can be held out, because all show one subject or training subjects"
            )
        arm = _create_arm(
            "as-attack", {BONA_FIDE: self._real[BONA_FIDE], SYNTHETIC_IRIS_ATTACK: self._training_iris_rows}
        )
        labels = np.select(
            [self._is_synthetic_test, self._real_labels == BONA_FIDE], [SYNTHETIC_IRIS_ATTACK, BONA_FIDE], ""
        )
        trials = [Trial("Never seen", self._baseline, labels), Trial("Seen in training", arm, labels)]
        return [ComparisonPlan("as-attack", "Synthetic irises as the attack", trials)]

    def _compare_with_baseline(self, protocol: str, title: str, arms: Mapping[str, Arm]) -> ComparisonPlan:
        all_arms = {"Real": self._baseline, **arms}
        trials = [Trial(arm_title, arm, self._real_labels) for arm_title, arm in all_arms.items()]
        return ComparisonPlan(protocol, title, trials)

    def _select_replacement_rows(self, domain: str) -> np.ndarray:
        """Return at most as many synthetic rows of `domain` as it has real ones."""
        return self._synthetic[domain][: len(self._real[domain])]

    def _list_synthetic_attack_types(self) -> list[str]:
        if attacks := [attack for attack in self._attack_types if attack in self._synthetic]:
            return attacks
        raise ProtocolNotApplicableError("the synthetic set has none of the training set's attack types")

    def _require_synthetic_irises(self) -> None:
        if BONA_FIDE not in self._synthetic:
            raise ProtocolNotApplicableError("the synthetic set has only attacks")


PROTOCOLS: dict[str, Callable[[PadPlanner], list[ComparisonPlan]]] = {
    "baseline": PadPlanner.plan_baseline,
    "augmented": PadPlanner.plan_augmented,
    "replaced": PadPlanner.plan_replaced,
    "balanced": PadPlanner.plan_balanced,
    "unseen": PadPlanner.plan_unseen,
    "as-bona-fide": PadPlanner.plan_as_bona_fide,
    "as-attack": PadPlanner.plan_as_attack,
}


def _create_arm(name: str, *selections: RowsByDomain) -> Arm:
    """Return an arm with the rows of all `selections`, in the table's order."""
    pairs = sorted(
        (row, domain)
        for selection in selections
        for domain, rows in selection.items()
        for row in rows.tolist()
    )
    return Arm(name, np.array([row for row, _ in pairs]), [domain for _, domain in pairs])
