"""A preset gives a known agent the user's sign-in, settings and skills, but none of their history.

To add one, write its file and name it here.
"""

from persona_tasks.runner.presets import claude, codex, gemini, opencode

PRESETS = {
    "codex": codex.PRESET,
    "opencode": opencode.PRESET,
    "claude": claude.PRESET,
    "gemini": gemini.PRESET,
}
