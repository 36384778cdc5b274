"""The documented nginx configuration, with two replicas."""

import itertools
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import requests
from conftest import ROOT

WORDS = "the dog cat bird sees red".split()
LINES = [" ".join(words) + "." for words in itertools.product(WORDS, repeat=4)]
PAIR = {"source": "en", "target": "fr"}


@contextmanager
def nginx(folder, replicas):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    site = (ROOT / "docs/nginx.conf").read_text().replace("127.0.0.1:8080", address)
    for port, replica in zip([5001, 5002], replicas, strict=True):
        site = site.replace(f"127.0.0.1:{port} ", replica.url.removeprefix("http://") + " ")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {paths} {site} }}"
    (folder / "nginx.conf").write_text(main)
    process = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"])
    try:
        while not (folder / "pid").exists():
            assert process.poll() is None
            time.sleep(0.01)
        yield f"http://{address}"
    finally:
        process.terminate()
        process.wait()


def upload(url, text):
    link = requests.post(f"{url}/translate_file", data=PAIR, files={"file": ("a.txt", text)}).json()[
        "translatedFileUrl"
    ]
    assert link.startswith(f"{url}/download_file/")
    return link


def answered(replica):
    lines = requests.get(f"{replica.url}/metrics").text.splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith('shadelate_requests_total{path="/translate'))


def test_a_file_is_found_on_the_replica_that_made_it(serve, translate, tmp_path):
    replicas = [serve(), serve()]
    with nginx(tmp_path, replicas) as url:
        links = [upload(url, line) for line in LINES[:4]]
        assert all(answered(replica) > 0 for replica in replicas)
        for link, line in zip(links, LINES, strict=False):
            assert [requests.get(link).text for _ in range(3)] == [translate(line)] * 3


def test_stopping_a_replica_loses_no_request(serve, translate, tmp_path):
    replicas = [serve("--files", tmp_path / "files") for _ in range(2)]
    with nginx(tmp_path, replicas) as url, ThreadPoolExecutor(16) as clients:

        def ask(index):
            if index % 5 == 0:
                return upload(url, LINES[index])
            return requests.post(f"{url}/translate", json=PAIR | {"q": LINES[index]}).json()["translatedText"]

        asked = [clients.submit(ask, index) for index in range(len(LINES))]
        asked[100].result()
        assert answered(replicas[0]) > 0
        assert not asked[-1].done()
        assert replicas[0].stop() == 0
        answers = [answer.result() for answer in asked]
        answers[::5] = [requests.get(link).text for link in answers[::5]]
    assert answers == translate("\n".join(LINES)).split("\n")
