"""Kaggle's real client, against a stand-in on loopback."""

import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TABLE = "path,duration\nvideos/a.mp4,10\n"
COMMAND = """
import sys
from kagglesdk import kaggle_env
kaggle_env._env_to_endpoint[kaggle_env.KaggleEnv.PROD] = sys.argv.pop()
from accident_lib.cli import main
main()
"""


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        call, body = self.path.rpartition("/")[2], self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls[call] = body
        archive, address = io.BytesIO(), f"http://127.0.0.1:{self.server.server_port}"
        with zipfile.ZipFile(archive, "w") as files:
            files.writestr("test_metadata.csv", TABLE)
        replies = {
            "StartSubmissionUpload": {"token": "t", "createUrl": f"{address}/upload"},
            "CreateSubmission": {"message": "Thanks"},
        }
        content = archive.getvalue() if call == "archive.zip" else json.dumps(replies.get(call, {})).encode()
        self.send_response(self.server.refusals.get(call, 302 if call.startswith("Download") else 200))
        self.send_header("Location", f"{address}/archive.zip")
        self.send_header("Content-Type", "application/zip" if call == "archive.zip" else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

        def run(target, signed_in=True, **variables):
            account = {"KAGGLE_USERNAME": "me", "KAGGLE_KEY": "secret"} if signed_in else {}
            command = [sys.executable, "-c", COMMAND, target, f"http://127.0.0.1:{server.server_port}"]
            environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | account | variables
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            return done.stdout + done.stderr

        server.calls, server.refusals, server.run = {}, {}, run
        yield server
        server.shutdown()


@pytest.mark.parametrize(("name", "asked"), [("competition", b'"accident"'), ("labelled", b'"picekl"')])
def test_data_downloads_and_unpacks(name, asked, site, tmp_path):
    assert "Ready" in site.run("data", DATASET=name)
    assert any(asked in body for body in site.calls.values())
    assert [file.name for file in (tmp_path / "data").iterdir()] == [name]
    assert (tmp_path / f"data/{name}/test_metadata.csv").read_text() == TABLE


def test_missing_credentials_and_unaccepted_rules_are_explained(site, tmp_path):
    assert "KAGGLE_API_TOKEN" in site.run("data", signed_in=False)
    site.refusals["DownloadDataFiles"] = 403
    assert "Accept the rules at https://www.kaggle.com/competitions/accident/rules" in site.run("data")
    assert not (tmp_path / "data/competition").exists()


def test_submit_validates_and_then_uploads_a_clean_file(site, tmp_path):
    (tmp_path / "metadata.csv").write_text(TABLE)
    mine, variables = tmp_path / "mine.csv", {"PRED": "mine.csv", "METADATA": "metadata.csv", "MESSAGE": "try 1"}
    mine.write_text("type;path;accident_time;center_x;center_y\nT-Bone;real_videos/a.mp4;99;0,5;0,5")
    assert "time outside the clip" in site.run("submit", **variables) and not site.calls
    mine.write_text(mine.read_text().replace("99", "9"))
    site.refusals["upload"] = 400
    assert "nothing was submitted" in site.run("submit", **variables) and "CreateSubmission" not in site.calls
    site.refusals.clear()
    assert "Kaggle says: Thanks" in site.run("submit", **variables)
    assert site.calls["upload"] == b"path,accident_time,center_x,center_y,type\nvideos/a.mp4,9.0,0.5,0.5,t-bone\n"
    assert b"try 1" in site.calls["CreateSubmission"]
