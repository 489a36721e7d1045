"""Agents tell some things twice: a call as it gains detail, and a last message as the result."""

from msgspec import structs

from persona_tasks.capture.formats.steps import Step, StepRole

_REMEMBERED_CALLS = 64


class Retellings:
    """Reads steps in order. An event's own steps never depend on this, so a reader can seek."""

    def __init__(self) -> None:
        self._calls: dict[str, Step] = {}
        self._last_words = ""

    def news(self, step: Step) -> Step | None:
        """The step, completed with what was told before; None if it adds nothing.

        A call that comes back with `retells` is one that this reader has met.
        """
        if step.role in (StepRole.MESSAGE, StepRole.ERROR):
            is_repeat = step.retells and step.text.strip() == self._last_words.strip()
            self._last_words = step.text
            return None if is_repeat else step
        if step.key is None:
            return step
        if step.role is StepRole.TOOL_CALL:
            return self._call(step, step.key)
        if step.role is StepRole.TOOL_RESULT and step.name and step.key in self._calls:
            return (
                structs.replace(step, name="") if self._calls[step.key].name == step.name else step
            )
        return step

    def _call(self, step: Step, key: str) -> Step | None:
        earlier = self._calls.get(key) if step.retells else None
        if earlier is None:
            step = structs.replace(step, retells=False)
        else:
            name, text = step.name or earlier.name, step.text or earlier.text
            if not earlier.fragment or (name, text) == (earlier.name, earlier.text):
                return None
            step = structs.replace(
                step, name=name, text=text, executes=step.executes or earlier.executes
            )
        self._calls.pop(key, None)
        self._calls[key] = step
        if len(self._calls) > _REMEMBERED_CALLS:
            del self._calls[next(iter(self._calls))]
        return step
