import io
import time

import pytest

from riskcert.web.server import create_application
from tests.web.browsing import PATIENCE


class Visitor:
    """Fills in the forms without a browser or a socket."""

    def __init__(self, folder):
        self.folder = folder
        self.client = create_application(folder).test_client()

    def post(self, address, **data):
        reply = self.client.post(address, data=data)
        assert reply.status_code == 303, reply.text
        return reply.location

    def read(self, address):
        return self.client.get(address, follow_redirects=True).text

    def upload(self, content, name="table.csv"):
        return self.post("/tables", table=(io.BytesIO(content), name))

    def open_settings(self, content, command, collected="one"):
        rows = self.post(self.upload(content))
        return self.post(self.post(rows, collected=collected), command=command)

    def finish(self, address):
        deadline = time.monotonic() + PATIENCE
        while "data-waiting" in (page := self.read(address)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return page


@pytest.fixture
def visitor(tmp_path):
    return Visitor(tmp_path / "workspace")
