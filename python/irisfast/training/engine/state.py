"""One training step: each task's update, the synchronisation of buffers, and the weights' EMA."""

import copy
from collections import defaultdict
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from irisfast.nn.weights import load_weights
from irisfast.training.engine.batches import Batch
from irisfast.training.engine.recipe import OptimizationTask, Recipe
from irisfast.training.random_streams import RandomStream
from irisfast.training.settings import derive_seed

# The EMA's half-life is at most this fraction of the images so far, to forget the initial weights quickly.
EMA_RAMPUP = 0.05


class _LossModule(nn.Module):
    """Computes a task's loss in one forward pass, because DDP needs exactly one per backward pass."""

    def __init__(self, task: OptimizationTask) -> None:
        super().__init__()
        self.networks = nn.ModuleList(task.networks)
        self.loss = task.loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)


class TrainingState:
    """The networks, their EMA and the optimizers. A step depends only on these, its batch and its number."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self._recipe = recipe
        self._settings = recipe.settings
        self._accelerator = accelerator
        self.ema_model = copy.deepcopy(recipe.model).eval().requires_grad_(False)
        self.tasks = recipe.create_tasks()
        self._loss_modules = [accelerator.prepare_model(_LossModule(task)) for task in self.tasks]
        self._optimizers = {task.name: _create_optimizer(task) for task in self.tasks}
        self._model_tensors = _list_float_tensors(recipe.model)
        self._ema_tensors = _list_float_tensors(self.ema_model)
        addresses = {parameter.data_ptr() for parameter in recipe.parameters()}
        self._buffers = [
            tensor for tensor in _list_float_tensors(recipe) if tensor.data_ptr() not in addresses
        ]
        self._losses: dict[str, list[Tensor]] = defaultdict(list)

    def train_step(self, batch: Batch) -> None:
        self._seed_generators(batch.step)
        lr_multiplier = min(1.0, (batch.step + 1) / self._recipe.warmup_steps)
        for task, loss_module in zip(self.tasks, self._loss_modules, strict=True):
            if task.is_active(batch.step):
                optimizer = self._optimizers[task.name]
                for group, network in zip(optimizer.param_groups, task.networks, strict=True):
                    group["lr"] = (
                        task.learning_rate_overrides.get(network, task.learning_rate) * lr_multiplier
                    )
                loss = loss_module(batch)
                # Naming the inputs skips the gradients of the other tasks' parameters.
                self._accelerator.backward(loss, inputs=_list_parameters(optimizer))
                optimizer.step()
                optimizer.zero_grad()
                self._losses[task.name].append(loss.detach())
        if self._accelerator.num_processes > 1 and self._buffers:
            self._synchronize_buffers()
        self._recipe.finish_step(batch.step)
        self._update_ema(batch.step)

    def pop_mean_losses(self) -> dict[str, float]:
        """Return each task's mean loss since the last call, over all processes.

        Only this call synchronises with a GPU, so the steps in between are queued asynchronously.
        """
        if not self._losses:  # A model that is fitted in closed form has no tasks.
            return {}
        means = torch.stack([torch.stack(losses).mean() for losses in self._losses.values()])
        mean_losses = dict(zip(self._losses, self.average_over_processes(means).tolist(), strict=True))
        self._losses.clear()
        return mean_losses

    def average_over_processes(self, values: Tensor) -> Tensor:
        total = self._accelerator.reduce(values.to(self._accelerator.device), "sum")
        return total / self._accelerator.num_processes

    def state_dict(self) -> dict[str, Tensor]:
        tensors = self._combine_networks().state_dict()
        for task_name, optimizer in self._optimizers.items():
            for index, moments in optimizer.state_dict()["state"].items():
                tensors.update({f"adam/{task_name}/{index}/{name}": value for name, value in moments.items()})
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor], source: Path) -> None:
        weights = {key: value for key, value in tensors.items() if not key.startswith("adam/")}
        load_weights(self._combine_networks(), weights, source)
        for task_name, optimizer in self._optimizers.items():
            parameters = _list_parameters(optimizer)
            moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in tensors.items():
                if key.startswith(f"adam/{task_name}/"):
                    *_, index, name = key.split("/")
                    # Fused Adam needs a moment with its parameter's strides, and files are contiguous.
                    moment = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
                    moments[int(index)][name] = moment
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})

    def _combine_networks(self) -> nn.Module:
        """Return a module whose state-dict keys are those of a checkpoint."""
        return nn.ModuleDict({"recipe": self._recipe, "average": self.ema_model})

    def _seed_generators(self, step: int) -> None:
        rank = self._accelerator.process_index
        seed = derive_seed(self._settings.seed, step, rank, RandomStream.TRAINING_STEP)
        torch.default_generator.manual_seed(seed)
        if self._accelerator.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _synchronize_buffers(self) -> None:
        means = self.average_over_processes(torch.cat([buffer.flatten() for buffer in self._buffers]))
        sizes = [buffer.numel() for buffer in self._buffers]
        for buffer, mean in zip(self._buffers, means.split(sizes), strict=True):
            buffer.copy_(mean.view_as(buffer))

    def _update_ema(self, step: int) -> None:
        batch_size = self._settings.batch
        half_life = min(self._settings.average_images, EMA_RAMPUP * batch_size * (step + 1))
        decay = 0.5 ** (batch_size / half_life) if half_life else 0.0
        torch._foreach_lerp_(self._ema_tensors, self._model_tensors, 1 - decay)


def _create_optimizer(task: OptimizationTask) -> torch.optim.Adam:
    groups = [{"params": list(network.parameters())} for network in task.networks]
    return torch.optim.Adam(groups, task.learning_rate, task.betas, fused=True)


def _list_parameters(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    """Return views of the floating-point parameters and persistent buffers."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
