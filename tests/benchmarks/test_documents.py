"""What large documents and sealed tasks cost."""

import contextlib

import zstandard

from persona_tasks.contract.limits import GIB, KIB, MIB
from tests.benchmarks.stores import ObjectStore
from tests.support import generator
from tests.support.archives import append, contents, new_task
from tests.support.timing import in_turns

LARGE = 64 * MIB
FRAME = 64 * KIB
PAGE_CHARS = 4000
SNAPSHOTS = 5


def test_a_sealed_pack_against_bare_frames(benchmark, figure, archive):
    task = new_task(archive)
    for line in generator.lines(3000):
        append(task, line)
    benchmark.pedantic(task.seal, rounds=1)
    joined = b"".join(contents(task))
    frames = (joined[start : start + FRAME] for start in range(0, len(joined), FRAME))
    bare = sum(len(zstandard.compress(frame, level=3)) for frame in frames)
    sealed = archive.home.pack(task.task_id).stat().st_size
    figure("sealed pack / bare zstd frames", sealed / bare, at_most=1.15)
    figure("sealed pack / its documents", sealed / len(joined))


def test_a_snapshot_against_disk_objectstore(benchmark, figure, rig, tmp_path):
    rig.call("tasks.configureLimits", maxTaskBytes=GIB)
    task_id, path = rig.run("true")["taskId"], rig.workspace / "large"
    path.write_bytes(generator.text(LARGE))
    digests = set()

    def ours(_):
        reply = rig.call("tasks.archiveFile", taskId=task_id, path=path.name)
        digests.add(reply["document"]["sha256"])

    def theirs(stores, compress):
        def add(number):
            with path.open("rb") as file:
                digests.add(stores[number].container.add_streamed_object_to_pack(file, compress))

        return add

    with contextlib.ExitStack() as stack:
        # It keeps equal content once, so each round has a new container.
        stores = [
            stack.enter_context(ObjectStore(tmp_path / f"store-{number}", 1))
            for number in range(2 * SNAPSHOTS)
        ]
        rivals = {
            "ours": ours,
            "compressed": theirs(stores[:SNAPSHOTS], True),
            "plain": theirs(stores[SNAPSHOTS:], False),
        }
        seconds = benchmark.pedantic(in_turns, (SNAPSHOTS, rivals), rounds=1)
    assert len(digests) == 1
    label, took = "64 MiB snapshot", seconds["ours"]
    figure(f"{label}, MiB a second", LARGE / MIB / took)
    figure(f"{label}, rate / disk-objectstore", seconds["compressed"] / took, at_least=2)
    figure(f"{label}, rate / disk-objectstore without compression", seconds["plain"] / took)


def test_the_last_page_costs_the_same_as_the_first(benchmark, figure, rig):
    rig.call("tasks.configureLimits", maxTaskBytes=GIB)
    task_id, content = rig.run("true")["taskId"], generator.text(LARGE)
    (rig.workspace / "large").write_bytes(content)
    document = rig.call("tasks.archiveFile", taskId=task_id, path="large")["document"]
    where, text = {"taskId": task_id, "documentId": document["documentId"]}, content.decode()

    def reading(offset):
        def read(_):
            page = rig.call("tasks.read", where, offset=offset, maxChars=PAGE_CHARS)
            assert page["text"] == text[offset : offset + PAGE_CHARS]

        return read

    rivals = {"first": reading(0), "last": reading(len(text) - PAGE_CHARS)}
    seconds = benchmark.pedantic(in_turns, (300, rivals), rounds=1)
    figure("last page of 64 MiB / first", seconds["last"] / seconds["first"], at_most=1.5)
