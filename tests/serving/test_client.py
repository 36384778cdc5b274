"""The published Python client, and the command's handling of keys and logs."""

import io
import socket
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
import requests
from libretranslatepy import LibreTranslateAPI


def test_the_client_gets_what_the_command_gives(serve, translate):
    client = LibreTranslateAPI(serve().url)
    text = "the dog sees a cat. a bird & a cat!\n\n- the old dog.\n"
    assert client.translate(text, "en", "fr") == translate(text)
    assert client.translate(text, "auto", "fr") == translate(text)
    assert client.detect("Le chien regarde les oiseaux dans le jardin.")[0]["language"] == "fr"
    assert [language["name"] for language in client.languages()] == ["English", "French"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_come_from_a_file_and_the_environment(serve, tmp_path, encoding):
    (tmp_path / "keys").write_bytes("first \r\n\r\n# for the app\r\nsecond".encode(encoding))
    url = serve("--api-keys", tmp_path / "keys", environment={"SHADELATE_API_KEYS": "third, fourth"}).url
    for key in ["first", "second", "third", "fourth"]:
        assert LibreTranslateAPI(url, key).translate("12", "en", "fr") == "12"
    for key, status in [(None, 400), ("# for the app", 403)]:
        with pytest.raises(HTTPError, match=str(status)):
            LibreTranslateAPI(url, key).translate("12", "en", "fr")


@pytest.mark.parametrize(("keys", "cause"), [("", "it has no key"), ("a,b c", "key 2 has a space")])
def test_a_mistake_in_the_keys_does_not_open_the_server(serve, keys, cause):
    replica = serve(environment={"SHADELATE_API_KEYS": keys})
    assert replica.url is None and cause in replica.log


def test_no_text_is_logged(serve):
    replica = serve(environment={"RUST_LOG": "trace", "SHADELATE_API_KEYS": "sesame"})
    LibreTranslateAPI(replica.url, "sesame").translate("the bird follows.", "auto", "fr")
    assert replica.stop() == 0
    assert not any(word in replica.log for word in ["bird", "follows", "oiseau", "sesame"])


@pytest.mark.parametrize("signals", [1, 2])
def test_stopping_leaves_no_file(serve, tmp_path, signals):
    replica = serve(environment={"TMPDIR": str(tmp_path)})
    requests.post(f"{replica.url}/translate_file?source=en&target=fr", files={"file": ("a.txt", "a cat.")})
    assert len(list(tmp_path.glob("*/*"))) == 1
    with socket.create_connection(("127.0.0.1", urlsplit(replica.url).port)) as client:
        if signals == 2:
            client.sendall(
                b"POST /detect HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
            )
            assert b"100 Continue" in client.recv(99)
            replica.process.terminate()
            assert "finishing" in replica.process.stderr.readline()
        assert replica.stop() == signals - 1
    assert list(tmp_path.iterdir()) == []


def test_it_stops_cleanly_when_nothing_reads_its_log(serve):
    replica = serve()
    replica.process.stderr.close()
    replica.process.stderr = io.StringIO()
    assert replica.stop() == 0
