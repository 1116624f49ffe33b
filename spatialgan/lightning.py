"""`Monitor` as a Lightning callback. Lightning is not installed with this package."""

import importlib
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

from spatialgan.data.loading import DatasetLike
from spatialgan.errors import ModelError
from spatialgan.models.loading import CardLike
from spatialgan.workflows.monitor import Monitor

# Lightning is published under two names, and each name's Trainer takes only its own callbacks.
PACKAGES = [name for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules] or ["lightning.pytorch"]
CALLBACKS = [importlib.import_module(name).Callback for name in PACKAGES]


class MonitorCallback(*CALLBACKS):  # type: ignore[misc]
    """Diagnoses the generator every `every` training batches and at the end, and sends the metrics to the loggers.

    `generator` is the attribute of the LightningModule that holds it, or a function from the one to the other. By
    default the LightningModule itself is called. `options` are those of `Monitor`. Import Lightning before this.
    """

    def __init__(
        self,
        dataset: DatasetLike,
        card: CardLike,
        generator: str | Callable[[Any], Any] | None = None,
        every: int = 1000,
        folder: str | Path | None = None,
        **options: Any,
    ) -> None:
        if every < 1:
            raise ModelError(f"The monitor must run every 1 or more batches, not {every}.")
        self.monitor, self.every = Monitor(dataset, card, folder, **options), every
        self.generator = attrgetter(generator) if isinstance(generator, str) else generator
        self.metrics: dict[str, float] = {}
        self.diagnosed_step: int | None = None

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if self.monitor.folder is None:
            self.monitor.folder = Path(trainer.log_dir or trainer.default_root_dir) / "spatialgan"

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        # Not by global_step, which goes up once for each optimiser, and so may skip every multiple.
        if (trainer.fit_loop.epoch_loop.total_batch_idx + 1) % self.every == 0:
            self._diagnose(trainer, module)
            module.log_dict(self.metrics, logger=False, on_step=True, on_epoch=False)  # for ModelCheckpoint

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._diagnose(trainer, module)

    def _diagnose(self, trainer: Any, module: Any) -> None:
        if trainer.global_step == self.diagnosed_step:
            return
        self.diagnosed_step = trainer.global_step
        if trainer.is_global_zero:
            self.metrics = self.monitor(self.generator(module) if self.generator else module, trainer.global_step)
            for logger in trainer.loggers:
                logger.log_metrics(self.metrics, trainer.global_step)
        self.metrics = trainer.strategy.broadcast(self.metrics)
