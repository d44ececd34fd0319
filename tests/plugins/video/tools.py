"""Small sources, real workers, and a stand-in worker for tests that need no picture."""

import json
import secrets
import subprocess
import threading
from http.server import ThreadingHTTPServer
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import httpx
import m3u8
import msgspec

from hubbub_plugins.video.wire import Counts, Rendition, Report, Take, Upload
from tests import own_faults
from tests.harness import API_KEY, HUBBUB, Node, Process, environment, free_port, require, wait_until

SCORERS = Path(__file__).with_name("site")
LADDER = [{"size": size, "video_kbps": size, "audio_kbps": 24} for size in (360, 96, 48)]
QUICK = {"segment_seconds": 1, "preset": "ultrafast", "ladder": LADDER, "window": 4}
MOVING = "testsrc2=s=160x96:r=10"


def node_settings(**video):
    return {"plugins__enable": ["video"], "plugins__settings": {"video": QUICK | video}}


def start_shared(folder, **settings):
    node = Node(folder, **settings).start()
    yield node
    node.kill()
    assert '"level": "error"' not in node.log, node.log


def ffmpeg(*arguments):
    return [require("ffmpeg"), "-v", "error", "-nostdin", "-y", *map(str, arguments)]


def make_clip(path, seconds, picture=MOVING, *options, sound=False):
    inputs = ["-f", "lavfi", "-i", picture, *(["-f", "lavfi", "-i", "sine=r=22050"] * sound)]
    encoding = ["-t", seconds, "-pix_fmt", "yuv420p", "-preset", "ultrafast", "-g", 5]
    subprocess.run(ffmpeg(*inputs, *encoding, *options, path), check=True)
    return path


def inspect(content):
    """ffprobe's streams and packets."""
    command = [require("ffprobe"), "-v", "error", "-show_streams", "-show_packets", "-of", "json", "-"]
    return json.loads(subprocess.run(command, input=content, capture_output=True, check=True).stdout)


class Program(Process):
    def __init__(self, folder, command, env=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.command, self.env = folder, command, env

    def start(self):
        with own_faults.watch(self.folder / "log") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self):
        return self.process.wait(60)


class Worker(Program):
    """`hubbub video …` in an empty folder, with only the node's URL and key, and only `programs` on PATH."""

    def __init__(self, folder, node, *arguments, programs=("ffmpeg",)):
        (path := folder / "bin").mkdir(parents=True)
        for name in programs:
            (path / name).symlink_to(require(name))
        env = environment({"url": node.url, "auth__api_key": API_KEY})
        env |= {"PATH": str(path), "PYTHONPATH": str(SCORERS), "TMPDIR": str(folder)}
        super().__init__(folder, [*HUBBUB, "video", *map(str, arguments)], env)


class Studio(Worker):
    def __init__(self, folder, node, *, rtsp=False):
        self.rtmp, self.rtsp = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        flags = ["--rtmp", self.rtmp, *(["--rtsp", self.rtsp] * rtsp)]
        super().__init__(folder, node, "serve", *flags, programs=["ffmpeg", "mediamtx"])

    def start(self):
        super().start()
        wait_until(lambda: "listening" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def url_for(self, channel):
        return f"rtmp://{self.rtmp}/live/{channel.call('POST', 'key')['stream_key']}"


class Publisher(Program):
    def __init__(self, folder, clip, url):
        super().__init__(
            folder, ffmpeg("-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-f", "flv", url)
        )


def can_read(url):
    options = ["-rtsp_transport", "tcp"] * url.startswith("rtsp")
    command = ffmpeg(*options, "-fpsprobesize", 0, "-i", url, "-frames:v", 1, "-f", "null", "-")
    return subprocess.run(command, capture_output=True, timeout=30).returncode == 0


class Channel:
    """A room's video, as the backend sees it."""

    def __init__(self, node, room):
        self.node, self.room = node, room
        self.path = f"/v1/video/{quote(room, safe='')}"
        self.url = node.url + self.path

    def get(self, path, **options):
        return self.node.api.get(f"{self.path}/{path}", **options)

    def call(self, method, path, body=None):
        return self.node.api.request(method, f"{self.path}/{path}", json=body).raise_for_status().json()

    def as_user(self, token, method, path, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | options.pop("headers", {})
        return _ANYONE.request(method, f"{self.url}/{path}", headers=headers, **options)

    def playlist(self, name):
        return m3u8.loads(self.get(f"{name}.m3u8").raise_for_status().text)

    def breaks(self, name="96p"):
        """Discontinuities so far, even those that have left the playlist."""
        playlist = self.playlist(name)
        return playlist.discontinuity_sequence + sum(each.discontinuity for each in playlist.segments)

    def health(self):
        return self.get("health").json()

    def fault(self, stage):
        return next(
            (each["fault"] for each in self.health().get("stages", ()) if each["name"] == stage), None
        )

    def wait_for(self, state):
        wait_until(lambda: self.health().get("state") == state)

    def notices(self):
        events = self.node.history(quote(self.room, safe=""))
        return [event["data"]["video"]["state"] for event in events if "video" in event.get("data", {})]

    def notices_but_stalls(self):
        """On a busy machine, any stream may stall for a moment."""
        return [state for state, _ in groupby(each for each in self.notices() if each != "stalled")]


_ANYONE = httpx.Client(timeout=30)


def make_take(sizes=(96, 48), *, seconds=1, keep=False):
    renditions = tuple(
        Rendition(2 * size, size, 10, 3000 * size, 2000 * size, "avc1.4d400a") for size in sizes
    )
    return Take(secrets.token_hex(8), seconds, renditions, keep)


def make_upload(worker, take, index, *, seconds=None, claim=False, picture="live", key=None):
    files = [f"{take.id} {index} {each.size} ".encode() * 10 for each in take.renditions]
    report = Report(worker, {"ingest": None}, Counts(), picture)
    return Upload(report, take, index, seconds or take.seconds, take.seconds, files, claim, key)


class Feeder:
    """Uploads made-up segments as a worker would, but at once."""

    def __init__(self, channel, **take):
        self.channel, self.take = channel, make_take(**take)
        self.worker, self.index = secrets.token_hex(8), 0

    def post(self, step, body):
        content = msgspec.msgpack.encode(body)
        return self.channel.node.api.post(f"{self.channel.path}/worker/{step}", content=content)

    def offer(self, **options):
        upload = make_upload(self.worker, self.take, self.index, claim=not self.index, **options)
        response = self.post("segment", upload)
        self.index += response.is_success
        return response

    def feed(self, count=1, **options):
        for _ in range(count):
            self.offer(**options).raise_for_status()
        return self

    def finish(self):
        self.channel.call("POST", "worker/finish", {"worker": self.worker})


def record_show(channel, folder, *takes):
    """Makes a replay with real segments, at once. A take is its seconds, and how long ago it began."""
    worker = secrets.token_hex(8)
    for seconds, age in takes:
        take = make_take((96,), keep=True)
        cutting = ["-c:v", "libx264", "-f", "segment", "-segment_time", 1]
        make_clip(folder / f"{take.id}-%d.ts", seconds, MOVING, *cutting, "-individual_header_trailer", 0)
        for index in range(seconds):
            upload = make_upload(worker, take, index, claim=True)
            upload.files, upload.age = [(folder / f"{take.id}-{index}.ts").read_bytes()], age - index
            Feeder(channel).post("segment", upload).raise_for_status()
    channel.call("POST", "end")
    return channel.call("GET", f"replays/{channel.health()['show']['id']}")


class Site(ThreadingHTTPServer):
    """A web server on loopback, for the length of a `with`."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
