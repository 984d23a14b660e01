"""`framesift review`: the report's page with a player and a keyboard, for one person on this machine."""

import io
import itertools
import logging
import secrets
import socket
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import flask
from flask import Response, abort, request
from werkzeug.serving import make_server
from werkzeug.utils import secure_filename

from framesift.console import wall_clock
from framesift.errors import FramesiftError, UsageError
from framesift.files import locate
from framesift.reporting.content import MAX_INCIDENTS_ON_PAGE, Content, script
from framesift.reporting.highlights import with_box
from framesift.reporting.media import still
from framesift.reviewing.desk import Desk
from framesift.reviewing.encoding import FULL, STREAM, write_mp4
from framesift.reviewing.footage import AROUND_SECONDS, ExpiredError, Stretch
from framesift.reviewing.scope import Scope

if TYPE_CHECKING:
    from framesift.searching.searcher import Searcher

_LOOPBACK = "127.0.0.1"
_QUICK_SECONDS, _REFRESH_AFTER_SECONDS = 0.5, 10
_KEPT_CLIPS, _KEPT_CLIP_BYTES = 8, 64 << 20
_HITS = 30
_HEADERS = {"Referrer-Policy": "same-origin", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}


class ReviewServer:
    """It serves from a thread until it is closed. `url` has the token, without which it answers nothing."""

    def __init__(self, open_desk: Callable[[], Desk], open_searcher: Callable[[], "Searcher"], port: int) -> None:
        self._open_desk, self._searcher, self._token = open_desk, cache(open_searcher), secrets.token_urlsafe(24)
        self._refreshing, self._busy = threading.Lock(), threading.Lock()
        self._clips = OrderedDict[str, bytes]()
        self._refresh()
        try:
            listener = socket.create_server((_LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise UsageError(f"cannot listen on port {port}: {error}; choose another --port") from None
        with listener:
            self._port = listener.getsockname()[1]
            self._server = make_server(_LOOPBACK, self._port, self._app(), threaded=True, fd=listener.fileno())
        self._scratch = tempfile.TemporaryDirectory(prefix="framesift-")  # A job may clear OUT's own at any time.
        self._unpacked = locate(self._scratch.name)
        self.url = f"http://{_LOOPBACK}:{self._port}/?token={self._token}"
        logging.getLogger("werkzeug").setLevel(logging.WARNING)  # Its log of requests would hold the token.
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()
        self._scratch.cleanup()

    def _app(self) -> flask.Flask:
        app = flask.Flask(__name__, static_folder=None)
        app.config["MAX_CONTENT_LENGTH"] = 1 << 20
        app.before_request(self._admit)
        app.after_request(_private)
        app.register_error_handler(FramesiftError, _explained)
        app.get("/")(self._page)
        app.get("/videos/list.js")(self._video_list)
        app.get("/videos/<int:file>.js")(self._details)
        app.post("/incidents/<id>/mark")(self._mark)
        app.get("/incidents/<id>/like")(self._like)
        app.get("/incidents/<id>/picture.jpg")(self._picture)
        app.get("/incidents/<id>/play.mp4")(self._play_incident)
        app.get("/incidents/<id>/clip.mp4")(self._export)
        app.get("/search")(self._search)
        app.get("/moment.mp4")(self._play_moment)
        return app

    def _admit(self) -> None:
        """Host stops a page that points its own name at this address, and Origin one that posts from elsewhere."""
        hosts = [f"{name}:{self._port}" for name in (_LOOPBACK, "localhost")]
        origin, token = request.headers.get("Origin"), request.args.get("token", "")
        is_ours = request.headers.get("Host") in hosts and origin in (None, *(f"http://{host}" for host in hosts))
        if not (is_ours and secrets.compare_digest(token.encode(errors="replace"), self._token.encode())):
            abort(403, "Open the address that `framesift review` printed.")

    def _refresh(self) -> None:
        if self._refreshing.acquire(blocking=False):
            try:
                started, content = time.monotonic(), Content(self._open_desk(), Scope())
                content.page([], 0)  # This works out all that no mark changes.
                self._content, self._refresh_seconds = content, time.monotonic() - started
            finally:
                self._refreshing.release()

    @property
    def _desk(self) -> Desk:
        return self._content.desk

    def _page(self) -> Response:
        """A large archive is read again afterwards, for the next load, so that this one need not wait."""
        if is_quick := self._refresh_seconds < _QUICK_SECONDS:
            self._refresh()
        with self._busy:
            incidents = self._desk.incidents()
        cards = list(map(self._content.card, incidents[:MAX_INCIDENTS_ON_PAGE]))
        page = Response(self._content.page(cards, len(incidents), self._token), mimetype="text/html")
        if not is_quick:
            (later := threading.Timer(_REFRESH_AFTER_SECONDS, self._refresh)).daemon = True
            later.start()
        return page

    def _video_list(self) -> Response:
        highest = self._desk.events.group_by("video").aggregate([("peak_score", "max")]).to_pylist()
        peaks = {each["video"]: round(each["peak_score_max"], 2) for each in highest}
        return Response(script("videos/list", self._content.video_list(peaks)), mimetype="text/javascript")

    def _details(self, file: int) -> Response:
        if file >= len(self._content.files):
            abort(404)
        return Response(script(f"videos/{file}", self._content.details(file)), mimetype="text/javascript")

    def _mark(self, id: str) -> dict[str, Any]:
        given = request.get_json()
        if not (isinstance(given, dict) and isinstance(given.get("note"), str | None)):
            abort(400)
        with self._busy:
            incident = self._desk.mark(id, given.get("mark", ""), given.get("note"))
            order = [each.id for each in self._desk.incidents()[:MAX_INCIDENTS_ON_PAGE]]
        return {"mark": incident.mark, "note": incident.note, "order": order}

    def _like(self, id: str) -> list[str]:
        with self._busy:
            return [each.id for each in self._desk.like(id)]

    def _search(self) -> list[dict[str, Any]]:
        given = request.args
        scope = Scope.parse(given.get("camera") or None, given.get("since"), given.get("until"), self._desk.zone)
        with self._busy:
            hits = self._searcher().by_text(given.get("text", ""), _HITS, scope)
        return [vars(hit) | {"time": wall_clock(hit.time)} for hit in hits if hit.seconds is not None]

    def _picture(self, id: str) -> Response:
        peak = self._desk.find(id).peak
        row = self._desk.rows([peak.video])[peak.video]
        if peak.peak_seconds is None or row.source is None:
            abort(404)
        return Response(
            still(row, peak.peak_seconds, self._unpacked, partial(with_box, box=peak.box)), mimetype="image/jpeg"
        )

    def _play_incident(self, id: str) -> Response:
        return self._play(self._desk.footage(self._desk.find(id), AROUND_SECONDS))

    def _play_moment(self) -> Response:
        """Only an id in the store leads to a file."""
        video, seconds = request.args.get("video", ""), request.args.get("seconds", 0.0, type=float)
        if not ((row := self._desk.rows([video]).get(video)) and row.source and 0 <= seconds <= row.end_seconds):
            abort(404)
        return self._play([Stretch(row, max(0, seconds - 2 * AROUND_SECONDS), seconds + 2 * AROUND_SECONDS)])

    def _play(self, stretches: Sequence[Stretch]) -> Response:
        """The first time it plays while it is encoded. After that it is at hand, and can be sought in."""
        key = repr([(each.row.video, each.row.stamp, *each[1:]) for each in stretches])
        if clip := self._clips.get(key):
            return flask.send_file(io.BytesIO(clip), "video/mp4")
        pieces = self._encode(stretches, key)
        first = next(pieces)  # Footage that has expired is found here, while it can still become an error page.
        return Response(itertools.chain([first], pieces), mimetype="video/mp4")

    def _encode(self, stretches: Sequence[Stretch], key: str) -> Iterator[bytes]:
        waiting, whole = list[bytes](), io.BytesIO()
        frames = write_mp4(stretches, self._unpacked, SimpleNamespace(write=waiting.append), STREAM)
        for _ in itertools.chain(frames, [None]):
            if piece := b"".join(waiting):
                waiting.clear()
                whole.write(piece if whole.tell() <= _KEPT_CLIP_BYTES else b"")
                yield piece
        if whole.tell() <= _KEPT_CLIP_BYTES:
            self._clips[key] = whole.getvalue()
        while len(self._clips) > _KEPT_CLIPS:
            self._clips.popitem(last=False)

    def _export(self, id: str) -> Response:
        incident = self._desk.find(id)
        with tempfile.NamedTemporaryFile(dir=self._scratch.name) as file:
            for _ in write_mp4(self._desk.footage(incident, AROUND_SECONDS), self._unpacked, file.name, FULL):
                pass
            name = "_".join(filter(None, [incident.camera, wall_clock(incident.start_time), incident.id]))
            return flask.send_file(open(file.name, "rb"), "video/mp4", True, f"{secure_filename(name)}.mp4")


def _private(response: Response) -> Response:
    response.headers.update(_HEADERS | {"Cache-Control": "no-store"})
    return response


def _explained(error: FramesiftError) -> Response:
    status = 410 if isinstance(error, ExpiredError) else 400 if isinstance(error, UsageError) else 500
    return Response(str(error), status, mimetype="text/plain")
