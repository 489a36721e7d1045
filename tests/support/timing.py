"""Timing rivals in turns, so that each meets the same disk and the same load."""

from statistics import median
from time import perf_counter


def timed(function, *arguments, **more):
    start = perf_counter()
    function(*arguments, **more)
    return perf_counter() - start


def in_turns(rounds, rivals):
    """The median seconds of each rival, by name. A rival is called with the round's number."""
    names, times = list(rivals), {name: [] for name in rivals}
    for number in range(rounds):
        first = number % len(names)  # nobody always follows the same rival's disk writes
        for name in names[first:] + names[:first]:
            times[name].append(timed(rivals[name], number))
    return {name: median(seconds) for name, seconds in times.items()}
