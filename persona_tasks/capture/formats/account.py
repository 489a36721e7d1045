"""What a run adds up to: its report, its usage and the event that ended it."""

from collections.abc import Iterable

from persona_tasks.capture.formats.meter import Meter
from persona_tasks.capture.formats.retelling import Retellings
from persona_tasks.capture.formats.steps import Step, StepRole, well_formed
from persona_tasks.capture.formats.tool_use import is_planning
from persona_tasks.capture.formats.under_way import UnderWay
from persona_tasks.contract.limits import MIB

MAX_REPORT_BYTES = 48 * MIB


class Account:
    """The report is the last message, with those before it that only a plan parts from it."""

    def __init__(self) -> None:
        self.meter, self.under_way = Meter(), UnderWay()
        self.ending_seq: int | None = None
        self.report_is_cut = False
        self._report = bytearray()
        self._key: str | None = None
        self._is_open = False
        self._retellings = Retellings()
        # What the agent has done since its last message.
        self._has_planned = False
        self._has_moved_on = False
        self._last_call: Step | None = None  # it may yet turn out to be a plan

    def add(self, steps: Iterable[Step], seq: int | None) -> None:
        for step in filter(None, map(self._retellings.news, steps)):
            self.under_way.add(step)
            if step.role is StepRole.MESSAGE and step.text:
                self._add_message(step)
            elif step.usage:
                self.meter.add(step)
            elif step.role is StepRole.REASONING and step.is_aside:
                self._has_planned = True
            elif step.role is StepRole.REASONING and step.fragment and self._key is None:
                self._is_open = False  # without ids, only this tells two messages apart
            elif step.role is StepRole.TOOL_CALL:
                self._add_call(step)
            elif step.role is StepRole.ENDING:
                self._has_moved_on, self.ending_seq = True, seq
            elif step.role is StepRole.INPUT and not step.is_aside:
                self._has_moved_on = True

    def begin_turn(self) -> None:
        """A turn that ends without a message must not pass with the report of the one before."""
        self._report.clear()
        self.report_is_cut = self._is_open = False

    def add_output(self, data: bytes) -> None:
        """Add raw bytes to the report, for a worker whose whole output is its report."""
        room = MAX_REPORT_BYTES - len(self._report)
        self._report += data[:room]
        self.report_is_cut |= len(data) > room

    def report(self) -> bytes:
        try:
            text = well_formed(self._report.decode(errors="surrogatepass"))
        except UnicodeDecodeError:
            text = self._report.decode(errors="replace")
        return text.encode()

    def _add_call(self, call: Step) -> None:
        if not call.retells:
            self._judge_last_call()
            self._last_call = call
        elif self._last_call and self._last_call.key == call.key:
            self._last_call = self._last_call if is_planning(self._last_call) else call

    def _judge_last_call(self) -> None:
        if self._last_call and is_planning(self._last_call):
            self._has_planned = True
        elif self._last_call:
            self._has_moved_on = True
        self._last_call = None

    def _add_message(self, step: Step) -> None:
        self._judge_last_call()
        is_same = self._is_open and step.key == self._key and (step.fragment or step.key)
        if self._has_moved_on or step.retells or not (is_same or self._has_planned):
            self._report.clear()
            self.report_is_cut = False
        elif self._report and not (step.fragment and is_same and self._runs_on(step)):
            self.add_output(b"\n\n")
        self.add_output(step.text.encode(errors="surrogatepass"))
        self._key, self._is_open = step.key, True
        self._has_planned = self._has_moved_on = False

    def _runs_on(self, fragment: Step) -> bool:
        """Without ids, a fragment after a plan starts a paragraph, unless a space is there."""
        is_spaced = self._report[-1:].isspace() or fragment.text[0].isspace()
        return not self._has_planned or fragment.key is not None or is_spaced
