"""Cameras on loopback: MediaMTX with a publisher, and a plain HTTP one."""

import base64
import http.server
import itertools
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import av
import yaml

from tests.support.processes import free_port, wait_for

CAMERA = {"preset": "veryfast", "tune": "zerolatency", "crf": "20", "mbtree": "0", "g": "25", "sc_threshold": "0"}
USER, PASSWORD = "viewer", "s3cretWord"


def play(files, container, stopped, began=lambda file: None):
    """Copy the files' packets at their own pace. They must share one coding."""
    stream, started, offset = None, time.time(), 0
    for file in files:
        with av.open(str(file)) as source:
            stream = stream or container.add_stream_from_template(source.streams.video[0], opaque=True)
            shift = round(offset / source.streams.video[0].time_base)
            for number, packet in enumerate(each for each in source.demux(video=0) if each.size):
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                offset = max(offset, float((packet.pts + packet.duration) * packet.time_base))
                if stopped.wait(max(0, started + float(packet.dts * packet.time_base) - time.time())):
                    return
                if not number:
                    began(file)
                packet.stream = stream
                container.mux(packet)


class RtspServer:
    """It listens for RTSP over TCP on loopback, and for nothing else."""

    def __init__(self, program, folder):
        self._port, self._command = free_port(), [program, folder / "mediamtx.yml"]
        user = {"user": USER, "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        off = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False)
        own = {"rtspAddress": f"127.0.0.1:{self._port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        self._command[1].write_text(yaml.safe_dump(off | own | {"logLevel": "error", "paths": {"all_others": {}}}))

    def url(self, path="gate", password=PASSWORD):
        return f"rtsp://{USER}:{password}@127.0.0.1:{self._port}/{path}"

    @contextmanager
    def running(self):
        with subprocess.Popen(self._command) as self.process:
            try:
                wait_for(self._answers, 20)
                yield
            finally:
                self.process.kill()

    @contextmanager
    def publishing(self, files, path="gate", began=lambda file: None):
        def publish():
            with suppress(av.FFmpegError), av.open(self.url(path), "w", "rtsp", {"rtsp_transport": "tcp"}) as container:
                play(files, container, stopped, began)

        stopped = threading.Event()
        (thread := threading.Thread(target=publish, daemon=True)).start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False


@contextmanager
def http_camera(file, kind="mpegts"):
    """It plays the file for ever at /live, sends /moved there, and notes the paths that it is asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if self.headers["Authorization"] != f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}":
                return self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
            if self.path != "/live":
                return self.answer(
                    *{"/moved": (302, {"Location": "/live"})}.get(self.path, (200, {"Content-Length": 0}))
                )
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace;boundary=ffmpeg"} if kind == "mpjpeg" else {})
            with suppress(OSError, av.FFmpegError), av.open(self.wfile, "w", kind, {"flush_packets": "1"}) as container:
                play(itertools.repeat(file), container, stopped)
            return None

        def answer(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    stopped = threading.Event()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://{USER}:{PASSWORD}@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            stopped.set()
            server.shutdown()
