import json
import logging
import time

import pytest

from airflow_provider_megadiff.errors import JobError, TransientError
from tests.support.faults import refusal, scripted_dynamodb
from tests.support.postgres import free_port
from tests.support.reading import ids, opened, read_texts

WRONG_PAGE = json.dumps({"Items": [{"id": {"N": "99"}}]}).encode()
PASSING_FAULTS = {
    "throttled": refusal("ProvisionedThroughputExceededException"),
    "over the account's limit": refusal("RequestLimitExceeded"),
    "408": refusal("RequestTimeoutException", 408),
    "a proxy's 408": (408, b"<html>slow</html>", {}),
    "an earlier request": refusal("PriorRequestNotComplete"),
    "another name for throttling": refusal("LimitExceededException"),
    "500": refusal("InternalServerError", 500),
    "a proxy's 503": (503, b"<html>busy</html>", {}),
    "dropped in mid-reply": (200, WRONG_PAGE[:20], {"Content-Length": len(WRONG_PAGE)}),
    "cut short": (200, WRONG_PAGE[:20], {}),
    "empty": (200, b"", {}),
    "no page": (200, b"{}", {}),
    "wrong checksum": (200, WRONG_PAGE, {"x-amz-crc32": 1}),
    "expired token": refusal("ExpiredTokenException"),
}


def table_of(count, page=2, units_each=1):
    def answer(request):
        start = int(request.get("ExclusiveStartKey", {"id": {"N": -1}})["id"]["N"]) + 1
        own = range(request.get("Segment", 0), count, request.get("TotalSegments", 1))
        items = [{"id": {"N": str(n)}} for n in own if n >= start][: request.get("Limit", page)]
        more = {"LastEvaluatedKey": items[-1]} if items else {}
        cost = {"CapacityUnits": max(1, len(items) * units_each)}
        return {"Items": items, "ScannedCount": len(items), "ConsumedCapacity": cost, **more}

    return answer


def failing(fault, at):
    """A table of six items whose requests of these numbers fail."""
    numbers = iter(range(1000))
    return lambda request: fault if next(numbers) in at else table_of(6)(request)


def test_an_empty_page_does_not_end_the_scan():
    pages = iter([{"Items": [], "LastEvaluatedKey": {"id": {"N": "0"}}}, {"Items": [{"id": {"N": "1"}}]}])
    with scripted_dynamodb(lambda _: next(pages)) as server:
        assert read_texts(server.source) == [{"id": "1"}]
    assert [request["ConsistentRead"] for request in server.requests] == [True, True]


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_transient_error_loses_and_doubles_no_item(fault):
    with scripted_dynamodb(failing(PASSING_FAULTS[fault], at=(1, 2, 4))) as server:
        assert ids(read_texts(server.source)) == list(range(6))
    assert len(server.requests) == 7


@pytest.mark.parametrize(("fault", "attempts"), [("throttled", 11), ("500", 6), ("dropped in mid-reply", 6)])
def test_retries_are_bounded(fault, attempts):
    with (
        scripted_dynamodb(failing(PASSING_FAULTS[fault], at=range(1, 1000))) as server,
        pytest.raises(TransientError, match=rf"DynamoDB table orders: .* attempt {attempts}\. Run the job again"),
    ):
        read_texts(server.source)
    assert len(server.requests) == 1 + attempts


def test_an_expired_token_is_replaced(monkeypatch):
    def answer(request):
        monkeypatch.setenv("AWS_SESSION_TOKEN", "new")
        return refusal("ExpiredTokenException") if server.tokens[-1] == "old" else table_of(1)(request)

    monkeypatch.setenv("AWS_SESSION_TOKEN", "old")
    with scripted_dynamodb(answer) as server:
        assert ids(read_texts(server.source)) == [0]
    assert server.tokens == ["old", "new", "new"]


def test_a_wrong_key_is_not_retried_and_not_shown(caplog):
    caplog.set_level(logging.INFO)
    fault = refusal("InvalidSignatureException", message="x-amz-security-token:s3cret")
    with scripted_dynamodb(lambda _: fault) as server, pytest.raises(JobError, match="Check the credentials") as raised:
        read_texts(server.source)
    assert len(server.requests) == 1
    assert "s3cret" not in f"{raised.value}{caplog.text}"


def test_a_closed_port_is_a_transient_error():
    with pytest.raises(TransientError, match="EndpointConnectionError"):
        read_texts({"type": "dynamodb", "table": "orders", "endpoint_url": f"http://127.0.0.1:{free_port()}"})


def test_the_right_to_scan_is_enough():
    with scripted_dynamodb(table_of(3), refusal("AccessDeniedException")) as server:
        assert ids(read_texts(server.source)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("mebibytes", "settings", "segments", "splits"),
    [(300, {}, 19, 5), (0, {}, 16, 4), (0, {"read_capacity": 1000}, 3, 1)],
)
def test_a_table_is_scanned_in_segments_even_if_its_size_is_stale(mebibytes, settings, segments, splits):
    with scripted_dynamodb(table_of(20), {"Table": {"TableSizeBytes": mebibytes * 2**20}}) as server:
        source = server.source | {"segments": None} | settings
        with opened(source) as reading:
            assert len(reading.splits) == splits
        assert ids(read_texts(source)) == list(range(20))
    sent = {(request["Segment"], request["TotalSegments"]) for request in server.requests}
    assert sent == {(number, segments) for number in range(segments)}


@pytest.mark.parametrize("limit", [{"read_capacity": 1000}, {"read_capacity_share": 0.25}])
def test_the_limit_on_read_capacity_is_kept_over_all_segments(limit):
    spent = []

    def answer(request):
        page = table_of(150, page=150, units_each=10)(request)
        spent.append((time.monotonic(), page["ConsumedCapacity"]["CapacityUnits"]))
        return page

    table = {"Table": {"ProvisionedThroughput": {"ReadCapacityUnits": 4000}}}
    with scripted_dynamodb(answer, table) as server:
        started = time.monotonic()
        assert ids(read_texts(server.source | limit | {"segments": 8})) == list(range(150))
    # Never more than one second's worth ahead, and all of it paid for before the last, empty pages.
    assert all(
        sum(units for _, units in spent[: n + 1]) <= 1000 * (at - started + 1) for n, (at, _) in enumerate(spent)
    )
    assert spent[-1][0] - started >= 1.5
