import contextlib
from statistics import median

from tests.support.filling import fill
from tests.support.rig import Rig
from tests.support.timing import in_turns, timed

SMALL, LARGE = 4096, 40_960
STARTS = 7
CALLS = 300


def test_list_status_and_start_up_in_a_large_archive(benchmark, figure, tmp_path):
    with (
        contextlib.closing(Rig(tmp_path / "small")) as small,
        contextlib.closing(Rig(tmp_path / "large")) as large,
    ):
        task_ids = {small: fill(small.home, SMALL), large: fill(large.home, LARGE)}

        def list_page(rig, _):
            page = rig.tool(action="list", limit=10)
            assert page["items"][0]["taskId"] == task_ids[rig][-1]

        def status(rig, number):
            """Each call is for another task, so its pack is never open already."""
            task_id = task_ids[rig][number * len(task_ids[rig]) // CALLS]
            assert rig.tool(action="status", taskId=task_id)["capture"]["complete"]

        def compare(call):
            return in_turns(CALLS, {rig: lambda n, rig=rig: call(rig, n) for rig in task_ids})

        def start_up():
            times = {small: [], large: []}
            for _ in range(STARTS):
                for rig, seconds in times.items():
                    rig.stop()
                    seconds.append(timed(list_page, rig, None))  # the call starts a daemon
            return {rig: median(seconds) for rig, seconds in times.items()}

        def run():
            return {"list": compare(list_page), "status": compare(status), "start-up": start_up()}

        measured = benchmark.pedantic(run, rounds=1)
    for name, seconds in measured.items():
        figure(f"{name}, 40,960 tasks / 4,096", seconds[large] / seconds[small], at_most=2)
