"""As many clips as the benchmark has. `make test-soak` runs this, and prints the times that docs/speed.md gives."""

import os
import random
import signal
import subprocess
import time

import pytest
from conftest import REPO, make, make_command

from accident_lib.devtools.fake_server import scripted_server
from accident_lib.devtools.speed import copies, timed
from accident_lib.video import scan, write_video

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module")
def short(drawn, tmp_path_factory):
    """Three seconds of each drawn clip, at 240p and 15 fps."""
    folder = tmp_path_factory.mktemp("short")
    for file in drawn.rglob("*.mp4"):
        video = scan(str(file))
        frames = video.frames(video.indices_at(2 + step / 15 for step in range(45)))
        write_video(str(folder / file.name), (frame.rgb((426, 240)) for frame in frames), 15)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("preset", ["motion", "vlm"])
def test_2027_clips_fit_in_4_gb_and_five_kills_change_nothing(preset, short, tmp_path):
    data = copies((short * 406)[:2027], tmp_path / "clips")
    with scripted_server() as endpoint:

        def variables(name):
            places = {"OUT": tmp_path / name, "CACHE": tmp_path / f"{name}-cache"}
            return {"PRESET": preset, "DATA": data, "ENDPOINT": endpoint, **places}

        for count in (100, 500, 2027):
            seconds, megabytes = timed("submission", LIMIT=count, **variables(str(count)))
            print(f"\n{preset}, {count} clips: {seconds:.1f} s, {megabytes:.0f} MB")
            assert megabytes < 4000
        moments = random.Random(0)
        for _ in range(5):
            run = subprocess.Popen(make_command("submission", **variables("killed")), cwd=REPO, start_new_session=True)
            time.sleep(moments.uniform(0.03, 0.2) * seconds)
            os.killpg(run.pid, signal.SIGKILL)
            assert run.wait() == -signal.SIGKILL and not (tmp_path / "killed/submission.csv").exists()
        make("submission", **variables("killed"))
    assert (tmp_path / "killed/submission.csv").read_bytes() == (tmp_path / "2027/submission.csv").read_bytes()
