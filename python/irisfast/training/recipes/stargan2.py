"""StarGAN v2 (Choi et al., 2020), CIT-GAN's baseline: a mapping network and a diversity loss."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import l1_loss

from irisfast.training.engine.batches import Batch
from irisfast.training.recipes.base.translator import LossTerms, gather_references
from irisfast.training.recipes.citgan import CyclicRecipe, CyclicSettings
from irisfast.training.settings import define_setting


@dataclass(frozen=True, kw_only=True)
class Stargan2Settings(CyclicSettings):
    diversity: float = 1.0  # the initial weight of the style diversity loss
    diversity_steps: int = define_setting(100_000, minimum=1)  # over which that weight decays to 0


class Stargan2(CyclicRecipe):
    name = "stargan2"
    settings_type = Stargan2Settings
    settings: Stargan2Settings

    def build_networks(self) -> None:
        self.build_cyclic_networks(has_mapping_network=True, has_classifier=False)

    def select_target_styles(self, source_styles: Tensor, targets: Tensor) -> Tensor:
        """Map every second style from noise, so that each step trains both sources of styles."""
        styles = gather_references(source_styles)
        mapped_styles = self.translator.sample_style(targets)
        assert mapped_styles is not None
        styles[::2] = mapped_styles[::2]
        return styles

    def compute_generator_terms(self, batch: Batch) -> tuple[Tensor, LossTerms]:
        source_styles = self.translator.encode_style(batch.images, batch.domains)
        fakes, adversarial, terms = self.compute_cyclic_terms(batch, source_styles)

        def compute_diversity_loss() -> Tensor:
            """Return −E |G(x, s₁) − G(x, s₂)| for two styles of one domain."""
            with torch.no_grad():
                second_styles = self.translator.sample_style(gather_references(batch.domains))
                second_fakes = self.translator.generator(batch.images, second_styles)
            return -max(0, 1 - batch.step / self.settings.diversity_steps) * l1_loss(fakes, second_fakes)

        return adversarial, {**terms, "diversity": compute_diversity_loss}
