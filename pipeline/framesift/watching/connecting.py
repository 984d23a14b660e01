"""Opening the one URL that the user named, and no other."""

import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPResponse
from types import SimpleNamespace

import av

from framesift.errors import UsageError

_TIMEOUT_SECONDS = 10
_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "3000000"}
_HTTP_FORMATS = "mpegts,flv,matroska,mov,mpjpeg"  # Playlists are left out, since they name other URLs.
_ENDLESS_BYTES = 2**31 - 1  # Some cameras state this length, or more, for a stream.
_REFUSED = "the server refuses the user or the password"
_REDIRECTED = "it redirects to another URL; name that one, if you trust it"


def connect(url: str) -> av.container.InputContainer:
    if not url.startswith("rtsp"):
        return _over_http(url)
    # FFmpeg follows a redirection only to a listed protocol, and RTSP itself is not listed.
    options = _OPTIONS | {"rtsp_transport": "tcp", "allowed_media_types": "video", "protocol_whitelist": "tcp,tls"}
    try:
        return av.open(url, "r", "rtsp", options, metadata_errors="replace", timeout=_TIMEOUT_SECONDS)
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        raise UsageError(_REFUSED) from None
    except av.error.ArgumentError:
        raise UsageError(_REDIRECTED) from None


def _over_http(url: str) -> av.container.InputContainer:
    try:
        response = _request(url)
    except urllib.error.HTTPError as error:
        if error.code in (401, 403) or error.code < 400:
            raise UsageError(_REFUSED if error.code > 400 else _REDIRECTED) from None
        raise OSError(f"it answered {error.code}") from None
    if response.length is not None and response.length < _ENDLESS_BYTES:
        raise UsageError("it is a file or a playlist, and not a stream; HLS and DASH are not followed")
    options = _OPTIONS | {"format_whitelist": _HTTP_FORMATS, "protocol_whitelist": "none"}
    is_jpegs = response.headers.get_content_maintype() == "multipart"
    options |= {"use_wallclock_as_timestamps": "1"} if is_jpegs else {}
    body = SimpleNamespace(read=response.read1)  # `read` would wait for a whole buffer.
    return av.open(body, "r", "mpjpeg" if is_jpegs else None, options, metadata_errors="replace")


def _request(url: str) -> HTTPResponse:
    parts = urllib.parse.urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username is not None:
        passwords.add_password(None, bare, *map(urllib.parse.unquote, (parts.username, parts.password or "")))
    opener = urllib.request.OpenerDirector()  # Unlike the default one, it has neither proxies nor redirections.
    for handler in (
        *(urllib.request.HTTPHandler(), urllib.request.HTTPSHandler()),
        *(urllib.request.HTTPDigestAuthHandler(passwords), urllib.request.HTTPBasicAuthHandler(passwords)),
        *(urllib.request.HTTPErrorProcessor(), urllib.request.HTTPDefaultErrorHandler()),
    ):
        opener.add_handler(handler)
    response: HTTPResponse = opener.open(bare, timeout=_TIMEOUT_SECONDS)
    return response
