from statistics import median
from time import perf_counter

STEPS = """
for number in range({count}):
    if number % 2:
        say(f'Step {{number}} shows that the parser is not at fault.')
    else:
        tool(f'grep -n pattern file-{{number}}.py')
"""


def test_a_task_page_costs_the_same_for_any_number_of_events(benchmark, figure, rig):
    """The handshake, the prompt and the ending are six events more."""
    cards = [rig.run(STEPS.format(count=count - 6), "acp") for count in (100, 100_000)]
    assert [card["capture"]["afterSeq"] for card in cards] == [100, 100_000]
    web, times, sizes = rig.http(), ([], []), [0, 0]

    def run():
        for _ in range(200):
            for which, card in enumerate(cards):
                start = perf_counter()
                reply = web.get(f"/tasks/{card['taskId']}").raise_for_status()
                times[which].append(perf_counter() - start)
                sizes[which] = len(reply.content)

    benchmark.pedantic(run, rounds=1)
    label = "task page, 100,000 events / 100 events"
    figure(f"{label}, time", median(times[1]) / median(times[0]), at_most=2)
    figure(f"{label}, bytes", sizes[1] / sizes[0], at_most=2)
