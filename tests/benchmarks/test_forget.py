import contextlib
from statistics import median
from time import perf_counter

from persona_tasks.archive.catalogue import rows
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.terms import CaptureState, Provenance, Status
from tests.support import archives
from tests.support.rig import Rig

FORGETS = 100


def finished_tasks(home, count):
    with contextlib.closing(archives.open_archive(home)) as archive:
        for number in range(count):
            refs = (SourceRef(f"chat-{number // 10}", f"message-{number}"),)
            task = archives.new_task(archive, source_refs=refs, provenance=Provenance.MESSAGE)
            ended = {"status": Status.COMPLETED, "capture": CaptureState.COMPLETE}
            archive.catalogue.write(rows.update, task.task_id, **ended)
            yield task.task_id


def test_a_forget_costs_the_same_in_a_large_archive(benchmark, figure, tmp_path):
    with (
        contextlib.closing(Rig(tmp_path / "small")) as small,
        contextlib.closing(Rig(tmp_path / "large")) as large,
    ):
        tasks = {small: list(finished_tasks(small.home.path, 400))}
        tasks[large] = list(finished_tasks(large.home.path, 4000))
        times = {small: [], large: []}

        def run():
            for number in range(FORGETS):
                for rig, task_ids in tasks.items():
                    start = perf_counter()
                    receipt = rig.forget(task_ids[number * len(task_ids) // FORGETS])
                    times[rig].append(perf_counter() - start)
                    assert (receipt["revokedTaskCount"], receipt["cleanup"]) == (1, [])

        benchmark.pedantic(run, rounds=1)
    ratio = median(times[large]) / median(times[small])
    figure("forget among 4,000 tasks / among 400", ratio, at_most=2)
