"""What a task costs, the caps on that, and a provider's limits."""

import csv
import io
import json
import time

import genai_prices
import pytest

from persona_tasks.capture.formats.provider_limits import limit_in
from persona_tasks.capture.formats.usage import tokens_in
from persona_tasks.contract.records import TokenUsage
from persona_tasks.system.prices import price_of
from tests.support.rig import eventually, refused

SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"


def listed(model, read, written, cached=0, stored=0):
    usage = genai_prices.Usage(
        input_tokens=read,
        output_tokens=written,
        cache_read_tokens=cached,
        cache_write_tokens=stored,
    )
    return float(genai_prices.calc_price(usage, model).total_price)


def printing(*calls, **result):
    """A program's lines in Claude Code's format. A call is its model, input and output."""
    events = [
        {
            "type": "assistant",
            "message": {
                "role": "assistant",
                "id": f"m{number}",
                "model": model,
                "content": [{"type": "text", "text": "Done."}],
                "usage": {"input_tokens": read, "output_tokens": written},
            },
        }
        for number, (model, read, written) in enumerate(calls)
    ]
    events += [{"type": "result", "result": "Done.", **result}] if result else []
    return f"print({chr(10).join(map(json.dumps, events))!r}, flush=True)"


@pytest.mark.parametrize("read", [1, 150_000, 200_000, 200_001, 900_000])
def test_a_call_has_the_price_of_its_own_size_and_a_sum_that_of_small_calls(read):
    usage = TokenUsage(read, 500, read // 2, read // 4)
    assert price_of(SONNET, usage, is_sum=False) == pytest.approx(listed(SONNET, *astuple(usage)))
    small = listed(SONNET, 1000, 0) / 1000
    assert price_of(SONNET, TokenUsage(read, 0), is_sum=True) == pytest.approx(read * small)


def test_a_cache_that_is_kept_for_an_hour_costs_twice_the_input():
    told = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000}
    usage = tokens_in(told | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}})
    assert price_of(SONNET, usage, is_sum=False) == pytest.approx(2 * listed(SONNET, 1000, 0, 0, 0))


def astuple(usage):
    return (
        usage.input_tokens,
        usage.output_tokens,
        usage.cached_input_tokens,
        usage.cache_write_tokens,
    )


def test_the_agents_own_figure_comes_before_the_table_and_an_unknown_one_is_absent(shared):
    calls = [(SONNET, 150_000, 100)] * 2
    by_table = shared.run(printing(*calls), "jsonl")
    assert (by_table["model"], by_table["usage"]["costSource"]) == (SONNET, "price_table")
    assert by_table["usage"]["costUsd"] == pytest.approx(2 * listed(SONNET, 150_000, 100))
    counts = {"input_tokens": 300_000, "output_tokens": 200}
    own = shared.run(printing(*calls, usage=counts, total_cost_usd=7.25), "jsonl")
    assert (own["usage"]["costUsd"], own["usage"]["costSource"]) == (7.25, "agent")
    assert "$7.25, as the agent says" in shared.cli("show", own["taskId"]).stdout
    unknown = shared.run(printing(("homemade", 5, 5), (HAIKU, 5, 5)), "jsonl", maxCostUsd=1)
    assert unknown["usage"] == {"inputTokens": 10, "outputTokens": 10}
    assert "price of its model is unknown" in unknown["costWarning"]


def test_a_follow_up_counts_only_its_own(shared):
    card = shared.run("spend(0.25); spend(1); say('A')", "acp")
    assert card["usage"] == {"costUsd": 1, "costSource": "agent"}
    for prompt, cost in (
        ("spend(1.5)", 0.5),
        ("pass", None),
        ("spend(1.75)", 0.25),
        ("spend(0.5)", 0.5),
    ):
        card = shared.run(f"{prompt}; say('A')", "acp", afterTaskId=card["taskId"])
        assert (card["usage"] or {}).get("costUsd") == cost


def test_a_cap_stops_the_task_and_keeps_its_work_and_a_call_can_only_lower_it(rig):
    rig.adjust("acp", max_cost_usd=2)
    prompt = "open('work', 'w').write('x'); spend({}); until_cancelled()"
    for asked, cap in ((0.5, 0.5), (50, 2)):
        card = rig.run(prompt.format(cap), "acp", maxCostUsd=asked, isolate=True)
        assert (card["status"], card["stopReason"], card["maxCostUsd"]) == (
            "failed",
            "max_cost",
            cap,
        )
        assert card["patch"]["files"] == 1
    silent = rig.delegate("say('Free?')", worker="acp", maxCostUsd=0)
    assert (silent["status"], silent["usage"], silent["maxCostUsd"]) == ("completed", None, 2)
    assert "reported no usage" in silent["costWarning"]
    with refused("TASK_INVALID", "jsonl"):
        rig.start("true", maxCostUsd=1)
    rig.adjust("sh", max_cost_usd=1)
    assert "max_cost_usd cannot hold" in rig.cli("restart", check=False).stderr


@pytest.mark.long
def test_the_daily_cap_holds_new_tasks_back_through_a_forget_and_a_restart(rig):
    rig.configure(daily_cost_usd=1)
    first = rig.run("spend(0.75); say('A')", "acp")
    running = rig.start("spend(0.5); wait_for('go'); say('A')", "acp")
    eventually(lambda: rig.card(running)["usage"])
    held = rig.start("echo hi")
    rig.forget(running)
    rig.forget(first["taskId"])
    eventually(lambda: "$1.25" in rig.cli("usage").stdout)
    rig.kill_daemon()
    card = rig.tool(action="status", taskId=held, waitSeconds=1)
    assert (card["status"], "$1.25" in card["errorMessage"]) == ("queued", True)
    assert 0 < card["heldUntil"] / 1000 - time.time() <= 25 * 3600
    rig.configure(daily_cost_usd=2)
    rig.cli("restart")
    assert rig.client.wait(held)["status"] == "completed"


@pytest.mark.long
def test_a_providers_limit_holds_only_that_workers_queue_until_its_reset(rig):
    rig.configure(max_running=1)
    limited = rig.start("wait_for('go'); fail(-32003, 'Quota', resetsAt=time.time() + 3600)", "acp")
    waiting, other = (
        rig.start("fail(429, 'Slow', resetsAt=time.time() + 1)", "acp"),
        rig.start("true"),
    )
    last = rig.start("say('A')", "acp")
    (rig.workspace / "go").touch()
    card = rig.client.wait(limited)
    assert (card["errorCode"], card["limit"]["kind"]) == ("TASK_PROVIDER_LIMIT", "usage")
    assert rig.client.wait(other)["status"] == "completed"
    rig.kill_daemon()
    held = rig.card(waiting)
    assert (held["status"], held["limit"]) == ("queued", card["limit"])
    assert "usage limit, which resets at" in rig.cli("show", waiting).stdout
    rig.cli("resume", "acp")
    resets_at = rig.client.wait(waiting)["limit"]["resetsAt"]
    assert rig.client.wait(last)["status"] == "completed"
    assert rig.card(last)["startedAt"] >= resets_at


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"code": -32603, "message": "API Error", "data": {"errorKind": "rate_limit"}}, "rate"),
        (
            {"code": -32603, "message": "x", "data": {"codexErrorInfo": "usageLimitExceeded"}},
            "usage",
        ),
        ({"code": 429, "message": "You have exhausted your daily quota."}, "usage"),
        ({"code": -32603, "message": "Disk quota exceeded at line 429"}, None),
        ({"code": -32603, "message": "ENOENT: src/rate_limiter.py, rate_limit.py"}, None),
        ({"code": -32603, "message": "400 Your credit balance is too low to access"}, "usage"),
    ],
)
def test_a_limit_is_told_from_other_errors(error, kind):
    assert getattr(limit_in(error), "kind", None) == kind


def test_a_reset_time_is_read_from_the_providers_words():
    day = time.gmtime(time.time() + 3 * 86_400)
    said = (
        f"your API usage limits. You will regain access on {time.strftime('%F', day)} at 00:00 UTC."
    )
    assert time.gmtime(limit_in({"message": said}).resets_at / 1000)[:5] == (*day[:3], 0, 0)


def test_usage_adds_up_by_day_worker_model_and_project(rig):
    (odd := rig.folder / "other, 项目").mkdir()
    rig.configure({"-cheap": {"driver": "command", "command": ["sh"]}}, daily_cost_usd=100)
    mixed = rig.run(printing((SONNET, 1000, 100), (HAIKU, 2000, 200)), "jsonl")
    rig.run("spend(2); say('A')", "acp", workspace=str(odd))
    rig.run("true", "-cheap", workspace=None)
    (rig.workspace / "log").write_text(
        json.dumps({"type": "result", "total_cost_usd": 9, "usage": {"input": 1, "output": 1}})
    )
    rig.cli("replay", "log")
    sonnet, haiku = listed(SONNET, 1000, 100), listed(HAIKU, 2000, 200)

    def costs(by):
        report = json.loads(rig.cli("usage", "--by", by, "--json").stdout)
        return {each["name"]: each.get("costUsd") for each in report[f"by{by.title()}"]}

    assert costs("day") == pytest.approx({time.strftime("%Y-%m-%d"): 2 + sonnet + haiku})
    assert costs("model") == pytest.approx({None: 2, SONNET: sonnet, HAIKU: haiku})
    assert costs("project") == pytest.approx(
        {str(odd): 2, str(rig.workspace): sonnet + haiku, None: None}
    )
    sheet = list(csv.DictReader(io.StringIO(rig.cli("usage", "--by", "worker", "--csv").stdout)))
    assert [(row["worker"], row["inputTokens"]) for row in sheet] == [
        ("acp", ""),
        ("jsonl", "3000"),
        ("'-cheap", ""),
    ]
    said = rig.cli("usage").stdout
    assert "3 tasks cost $2.01." in said and "1 task is unknown" in said and "of $100.00" in said
    rig.forget(mixed["taskId"])
    assert costs("model") == pytest.approx({None: 2 + sonnet + haiku})
    assert str(rig.workspace) not in costs("project")
