import http.client
import json
import os
import subprocess

import pytest
from helpers import COMMAND

import ngramdb

PETS = ["the cat sat on the mat", "the dog sat on the rug", "the cat chased the dog"] * 40
MARKUP = "<script>alert(1)</script> =1+1 <img/src=x>"


class Server:
    """The real command, on a free port."""

    def __init__(self, *arguments, token=None):
        self.token = token
        self.process = subprocess.Popen(
            [*COMMAND, "serve", *map(str, arguments), "--port", "0"],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"NGRAMDB_TOKEN": token or ""},
        )
        self.url = self.process.stdout.readline().split()[-1]

    def request(self, path, body=None, **headers):
        usual = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, usual | headers)
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)

    def results(self, route, **body):
        status, reply = self.request(f"/api/{route}", body)
        assert status == 200, reply
        return reply["results"]

    def stop(self):
        self.process.terminate()
        self.process.communicate()


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "topics.db"
    with ngramdb.create(path, tokenizer="whitespace") as store:
        store.add(PETS, model="pets", name="pets.txt")
        store.add(
            ["the bank raised its rates"] * 9 + [f"see {MARKUP}"], model="news", name="<b>n</b>"
        )
    return path


@pytest.fixture(scope="session")
def reader(topics):
    server = Server(topics)
    yield server
    server.stop()
