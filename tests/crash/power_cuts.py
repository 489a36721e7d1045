"""Records a real daemon at work, and opens its home as power cuts could have left it."""

import hashlib
import sys
from pathlib import Path
from random import Random

from persona_tasks.home import Home
from persona_tasks.system.disk import remove_tree
from tests.crash import strace
from tests.crash.audit import audit_closed, put_back, remains_of_erased
from tests.crash.daemons import configure
from tests.crash.disk import by_chance, keep_all, lose_all, lose_removals, write_image
from tests.crash.journal import Journal, kind_of
from tests.crash.recording import Recording
from tests.crash.tally import Tally

_PROJECT = Path(__file__).parents[2]
_ROLLBACK_ODDS = 0.25
_PROMISES = ("receipt", "ran", "events", "snapshot", "retained", "ended", "forgot")


def record(folder, seed):
    home, journal, log = (folder.resolve() / name for name in ("real", "journal", "strace.log"))
    home.mkdir()
    driver = [sys.executable, "-m", "tests.crash.driver", home, journal, str(seed)]
    strace.trace(driver, log, cwd=_PROJECT)
    with log.open() as lines:
        recording = Recording(strace.read_calls(lines), home, journal)
    recording.check_against_real_folder()
    written = b"".join(line for _, line in recording.journal_lines)
    assert sorted(written.splitlines()) == sorted(journal.read_bytes().splitlines())
    assert {kind_of(line) for _, line in recording.journal_lines} >= {*_PROMISES}
    return recording


def after(recording, kinds):
    return [at + 1 for at, line in recording.journal_lines if kind_of(line) in kinds]


def before_syncs(recording):
    """Unsynced changes only pile up between syncs, so these moments allow every earlier loss."""
    the_end = recording.disk.changes[-1].started + 1
    return [*(sync.finished for sync in recording.disk.syncs), the_end]


def check_power_cuts(folder, seed, *, chance_cuts=None):
    """Lose everything unsynced after each promise. Then lose it by chance before each sync.

    `chance_cuts` takes a sample of those syncs. Without it they also get a cut that loses all.
    """
    recording, random = record(folder, seed), Random(seed)
    cuts = [(moment, lose_all) for moment in after(recording, _PROMISES)]
    cuts += [(moment, lose_removals) for moment in after(recording, ["forgot"])]
    moments = before_syncs(recording)
    if chance_cuts is None:
        cuts += [(moment, lose_all) for moment in moments]
        moments = 2 * moments
    else:
        moments = random.sample(moments, chance_cuts)
    cuts += [(moment, by_chance(random)) for moment in moments]

    tally, seen = Tally(), set()
    tally.counts.update(recordings=1, recordedSyncs=len(recording.disk.syncs))
    for moment, fate in cuts:
        image = recording.disk.image(moment, fate)
        lines = [line for at, line in recording.journal_lines if at < moment]
        # The same folder under the same promises is one cut, however it came about.
        if (identity := (_digest(image), len(lines))) in seen:
            continue
        seen.add(identity)
        where = f"seed {seed}, cut before line {moment + 1} of the trace"
        tally.counts["powerCuts"] += 1
        tally.judge(where, _open_cut(folder / "cut", image, lines))
        if (older := _before_a_forget(recording, moment, random)) is not None:
            tally.counts["powerCutRollbacks"] += 1
            problems = _open_cut(folder / "cut", image, lines, older)
            tally.judge(f"{where}, with older files put back", problems)
    return tally


def _before_a_forget(recording, moment, random):
    """Sometimes, the folder just before a forget that was acknowledged by `moment`."""
    kinds = [(at, kind_of(line)) for at, line in recording.journal_lines if at < moment]
    last = max((at for at, kind in kinds if kind == "forgot"), default=0)
    earlier = [at for at, kind in kinds if kind == "forgetting" and at < last]
    if earlier and random.random() < _ROLLBACK_ODDS:
        return recording.disk.image(random.choice(earlier), keep_all)
    return None


def _open_cut(folder, image, lines, older=None):
    remove_tree(folder)
    folder.mkdir()
    home, journal = Home(folder / "home"), Journal(folder / "journal")
    write_image(image, home.path)
    journal.path.write_bytes(b"".join(lines))
    configure(home, journal, unhurried=False)
    problems = list(remains_of_erased(home, journal))
    if older is not None:
        write_image(older, folder / "older")
        assert put_back(folder / "older", home, journal)
    return problems + audit_closed(home, journal)


def _digest(image):
    digest = hashlib.sha256()
    for name, content in sorted(image.items()):
        inner = _digest(content) if isinstance(content, dict) else content
        digest.update(f"{name} {len(inner)} ".encode() + inner)
    return digest.digest()
