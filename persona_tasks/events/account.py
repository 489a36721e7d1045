"""What a run adds up to: its last message, its usage and the event that ended it."""

from collections.abc import Iterable

from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import TokenUsage
from persona_tasks.events.steps import Role, Step, well_formed

MAX_REPORT_BYTES = 48 * MIB


class Account:
    def __init__(self) -> None:
        self.usage: TokenUsage | None = None
        self.ending_seq: int | None = None
        self.report_is_cut = False
        self._report = bytearray()
        self._key: str | None = None
        self._is_open = False

    def add(self, steps: Iterable[Step], seq: int | None) -> None:
        for step in steps:
            if step.role is Role.MESSAGE and step.text:
                self._add_message(step)
            elif step.usage:
                before = self.usage or TokenUsage(0, 0)
                self.usage = TokenUsage(
                    before.input_tokens + step.usage.input_tokens,
                    before.output_tokens + step.usage.output_tokens,
                )
            elif step.role is Role.REASONING and step.fragment and self._key is None:
                self._is_open = False  # without ids, only this tells two messages apart
            elif step.role in (Role.TOOL_CALL, Role.INPUT, Role.ENDING):
                self._is_open = False
                if step.role is Role.ENDING:
                    self.ending_seq = seq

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

    def _add_message(self, step: Step) -> None:
        continues = self._is_open and step.key == self._key and (step.fragment or step.key)
        if not continues:
            self._report.clear()
            self.report_is_cut = False
        elif not step.fragment:
            self.add_output(b"\n\n")
        self.add_output(step.text.encode(errors="surrogatepass"))
        self._key, self._is_open = step.key, True
