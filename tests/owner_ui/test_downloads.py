import random
from urllib.parse import unquote

import httpx2
import pytest

CONTENT = random.Random(1).randbytes(200_000)


@pytest.fixture(scope="module")
def file(shared):
    return shared.snapshot(shared.run("true"), "data.bin", CONTENT) + "/download"


@pytest.mark.parametrize(
    ("asked", "status", "part"),
    [
        ("bytes=65530-131080", 206, slice(65_530, 131_081)),
        ("bytes=199990-", 206, slice(199_990, None)),
        ("bytes=199990-999999", 206, slice(199_990, None)),
        ("bytes=-5", 206, slice(-5, None)),
        ("bytes=0-0", 206, slice(1)),
        ("bytes=200000-", 416, slice(0)),
        ("bytes=0-1,5-6", 200, slice(None)),
        ("lines=1", 200, slice(None)),
    ],
)
def test_a_range_gets_exactly_its_bytes(shared, file, asked, status, part):
    reply = shared.http().get(file, headers={"range": asked})
    assert (reply.status_code, reply.content) == (status, CONTENT[part])


def test_a_range_of_another_version_gets_the_whole(shared, file):
    web = shared.http()
    for etag, status in ((web.head(file).headers["etag"], 206), ('"other"', 200)):
        assert web.get(file, headers={"range": "bytes=1-", "if-range": etag}).status_code == status


@pytest.mark.parametrize(
    ("name", "saved_as"),
    [("报告 é.txt",) * 2, ('a"\r\nSet-Cookie: x\u202e.svg', 'a"__Set-Cookie: x_.svg')],
)
def test_a_file_name_survives_and_stays_text(shared, name, saved_as):
    path = shared.snapshot(shared.run("true"), name, b"")
    headers = shared.http().get(f"{path}/download").headers
    kind, plain, encoded = headers["content-disposition"].split("; ")
    assert (kind, plain.count('"'), "set-cookie" in headers) == ("attachment", 2, False)
    assert unquote(encoded.removeprefix("filename*=UTF-8''")) == saved_as


def test_forget_aborts_a_download(shared):
    card = shared.run("true")
    path, received = shared.snapshot(card, "big", bytes(60 * 2**20)), 0
    with shared.http().stream("GET", f"{path}/download") as reply:
        pieces = reply.iter_bytes()
        next(pieces)
        shared.forget(card["taskId"])
        with pytest.raises(httpx2.RemoteProtocolError):
            for piece in pieces:
                received += len(piece)
    assert received < 30 * 2**20  # what the kernel's buffers already held
    assert shared.http().get(f"{path}/download").status_code == 410


def test_a_damaged_chunk_ends_the_download_and_the_pages_say_so(rig):
    card = rig.run("echo report")
    path, pack = rig.snapshot(card, "data", CONTENT), rig.home.pack(card["taskId"])
    web = rig.http()
    with pack.open("r+b") as file:
        file.seek(150_000)
        file.write(b"wrong")
    with pytest.raises(httpx2.RemoteProtocolError):
        web.get(f"{path}/download")
    with pack.open("r+b") as file:
        file.seek(90)
        file.write(b"wrong")
    assert "part of the archive is damaged" in web.get(f"/tasks/{card['taskId']}").text
    rig.stop()
    pack.unlink()
    assert rig.url and "This task is damaged" in web.get(f"/tasks/{card['taskId']}").text
    assert "A damaged task" in web.get("/").text
