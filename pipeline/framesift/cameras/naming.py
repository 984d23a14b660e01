"""Giving every video a camera."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase

from framesift.cameras.paths import LENS, camera_in
from framesift.cameras.settings import CameraSettings


def assign_cameras(uris: Mapping[str, str], settings: Mapping[str, CameraSettings]) -> dict[str, str]:
    """Each video's camera, given each one's place by its id.

    The name of the source is left off, so that a camera is the same whichever parent folder a run names. It stays where
    two sources have a camera of one name.
    """
    paths = {video: "/".join(camera_in(video) or camera_in(uri)[-1:]) or "camera" for video, uri in uris.items()}
    paths = {video: path + "".join(LENS.findall(video)) for video, path in paths.items()}
    splits = {video: _split(video, path) for video, path in paths.items()}
    sources = defaultdict[str, set[str]](set)
    for source, rest in splits.values():
        sources[rest].update(filter(None, [source]))

    def camera(video: str) -> str:
        for name, each in settings.items():
            by_name = not each.paths and f"/{paths[video]}".endswith(f"/{name}")
            if by_name or any(matches(video, path) for path in each.paths):
                return name
        rest = splits[video][1]
        return rest if len(sources[rest]) <= 1 else paths[video]

    return {video: camera(video) for video in uris}


def _split(video: str, path: str) -> tuple[str, str]:
    source, _, rest = path.partition("/")
    return (source, rest) if rest and video.startswith(f"{source}/") else ("", path)


def matches(video: str, path: str) -> bool:
    """Whether a glob matches the end of a video's id, or of one of its folders."""
    return any(fnmatchcase(f"/{video}", f"*/{path.strip('/')}{below}") for below in ("", "/*"))
