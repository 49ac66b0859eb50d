"""Carries messages between the front ends and the engine, through each runner's admission."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from heedful_server.config import MIB, Config
from heedful_server.messages import StepReport, ToAdmission, ToFrontEnd

if TYPE_CHECKING:
    from heedful_server.engine.admission import Admission
    from heedful_server.engine.loading import Loaded
    from heedful_server.engine.loop import ToEngine


class Relay:
    def __init__(
        self,
        config: Config,
        to_engine: Callable[["ToEngine"], None],
        to_front_end: Callable[[int, ToFrontEnd], None],
    ) -> None:
        self.admissions: dict[str, Admission] = {}  # by a runner's key
        self._config, self._to_engine, self._to_front_end = config, to_engine, to_front_end

    def use(self, models: Sequence["Loaded"]) -> None:
        """Serves these models from now on. Those that are left out must have no calls."""
        from heedful_server.engine.admission import Admission  # These import torch.
        from heedful_server.engine.loop import Runners

        runners = list(dict.fromkeys(model.runner for model in models))
        limits = self._config.max_queue, self._config.max_queue_mib * MIB
        self.admissions = {
            runner.key: self.admissions.get(runner.key)
            or Admission(runner, *limits, self._to_engine, self._to_front_end)
            for runner in runners
        }
        self._to_engine(Runners(runners, [x.adapter for x in models if x.adapter]))

    def from_front_end(self, messages: Iterable[ToAdmission]) -> None:
        for message in messages:
            if admission := self.admissions.get(message.model):
                admission.receive(message)
        for admission in self.admissions.values():
            admission.fill_queue()

    def from_engine(self, report: StepReport) -> None:
        if admission := self.admissions.get(report.model):
            admission.report(report)
            admission.fill_queue()

    def front_end_died(self, number: int) -> None:
        for admission in self.admissions.values():
            admission.drop(number)
            admission.fill_queue()
