"""A platform's site: a page with the players' real packages, a video, and a live HLS stream with dates."""

import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.harness import ROOT, require, wait_until

PLAYERS = ["dplayer", "artplayer", "danmaku"]
SECONDS = 180


class _Site(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        address = urlsplit(self.path)
        if address.path == "/live.m3u8":
            self._answer(200, _playlist(int(parse_qs(address.query)["start"][0])))
        elif address.path == "/video.mp4":
            # A browser seeks only in what is served in ranges.
            whole = Path(self.directory, "video.mp4").read_bytes()
            first = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0])
            self._answer(
                206, whole[first:], {"Content-Range": f"bytes {first}-{len(whole) - 1}/{len(whole)}"}
            )
        else:
            super().do_GET()

    def _answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _playlist(start):
    """Of a broadcast that began at Unix second `start`, as far as it has got."""
    lines = ["#EXTM3U", "#EXT-X-VERSION:3", "#EXT-X-TARGETDURATION:1"]
    for second in range(min(SECONDS, int(time.time() - start))):
        date = datetime.fromtimestamp(start + second, UTC).isoformat(timespec="milliseconds")
        lines += f"#EXT-X-PROGRAM-DATE-TIME:{date}", "#EXTINF:1.0,", f"segment{second}.ts"
    return "\n".join(lines).encode()


@contextmanager
def open_site(folder):
    if not (ROOT / "node_modules" / "artplayer-plugin-danmuku").exists():
        pytest.skip("the players are not installed: run npm ci")
    ffmpeg = [require("ffmpeg"), "-v", "error"]
    source = ["-f", "lavfi", "-i", f"color=0x335577:size=64x36:rate=5:duration={SECONDS}"]
    subprocess.run(
        [*ffmpeg, *source, "-c:v", "libx264", "-bf", "0", "-g", "5", "video.mp4"], cwd=folder, check=True
    )
    segments = ["-c", "copy", "-hls_time", "1", "-hls_list_size", "0", "segment.m3u8"]
    subprocess.run([*ffmpeg, "-i", "video.mp4", *segments], cwd=folder, check=True)
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    (folder / "index.html").symlink_to(Path(__file__).with_name("index.html"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Site, directory=folder)) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


class Player:
    """One of a page's players. `options` are those of `watch` in index.html."""

    def __init__(self, page, kind, **options):
        self.page, self.kind = page, kind
        self._handle = page.evaluate_handle("([kind, options]) => watch(kind, options)", [kind, options])
        self.box = page.locator(f"#{self.run('box.id')}")

    def run(self, expression):
        """With `video`, `player`, `comments`, `shown`, `box` and `socket` in scope."""
        return self._handle.evaluate(f"({{video, player, comments, shown, box, socket}}) => {expression}")

    def wait_until(self, expression):
        try:
            wait_until(lambda: self.run(f"Boolean({expression})"), 20)
        except AssertionError:
            pytest.fail(f"never {expression}; at {self.run('[video.currentTime, video.paused, shown]')}")

    def wait_for(self, count):
        """Each comment that was drawn, once there are that many: its text, colour, mode and position."""
        self.wait_until(f"shown.length >= {count}")
        return self.run("shown")

    def seek(self, seconds):
        self.run(
            f"new Promise((done) => {{ video.onseeked = () => done(); video.currentTime = {seconds}; }})"
        )
