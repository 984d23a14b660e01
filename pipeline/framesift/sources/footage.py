"""Which of a source's files are footage, by their content."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from framesift.errors import StorageError, VideoError
from framesift.files import Location, in_parallel, locate
from framesift.sources import signatures
from framesift.sources.archives import ARCHIVE_SUFFIXES
from framesift.sources.frame_folders import are_masks, frame_folders
from framesift.sources.reading import read_head, unpack_containers
from framesift.sources.source import PICTURE_SUFFIXES, VIDEO_SUFFIXES, Source, has_suffix

_SOUND = (".m4a", ".mka", ".wma", ".weba")  # These come in containers that also hold video.
# One of these that cannot be looked into is no loss. Any other such file might be footage, and so is a failure.
_HARMLESS = (".txt", ".md", ".log", ".json", ".xml", ".csv", ".pdf", ".npy", *PICTURE_SUFFIXES)


@dataclass
class Found:
    videos: list[Source] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # The other files, each by its whole path.
    archived: set[str] = field(default_factory=set)  # The files that are in cold storage.
    left_out: dict[str, int] = field(default_factory=dict)  # How many further videos were not chosen, by the reason.


def sort_out(files: list[Source], memo: Location, unpacked: Location) -> Found:
    """`memo` keeps the verdicts, so that a rerun opens only what is new."""
    found, questions, in_folders = Found(), list[tuple[Source, list[Source], Callable[[], bool]]](), set[str]()
    for folder, pictures in frame_folders(files):
        in_folders.update(picture.uri for picture in pictures)
        questions.append((folder, pictures, partial(_are_frames, pictures, unpacked)))
    for file in (file for file in files if file.uri not in in_folders):
        if has_suffix(file.name, VIDEO_SUFFIXES + ARCHIVE_SUFFIXES):
            found.videos.append(file)
        elif has_suffix(file.name, _SOUND + _HARMLESS * bool(file.problem)):
            found.passed_over.append(file.uri)
        else:
            questions.append((file, [file], partial(_is_footage, file, unpacked)))
    if not questions:
        return found
    known, verdicts = memo.read_json() or {}, dict[str, list[object]]()

    def answer(source: Source, ask: Callable[[], bool]) -> bool:
        stamp, verdict = known.get(source.uri, (None, True))
        with suppress(StorageError, VideoError):  # Extraction meets the same error, and reports it.
            if not source.problem:
                verdicts[source.uri] = [source.stamp, verdict := verdict if stamp == source.stamp else ask()]
                return bool(verdict)
        return True

    unknown = [members[0] for source, members, _ in questions if source.uri not in known and not source.problem]
    for source in {(each.file, each.parts[:-1]): each for each in unknown}.values():
        with suppress(StorageError, VideoError):  # Threads would each unpack the same archive.
            unpack_containers(source, unpacked)
    answers = in_parallel(lambda each: answer(each[0], each[2]), questions, locate(files[0].file))
    for (source, members, _), is_video in zip(questions, answers, strict=True):
        found.videos += [source] * is_video
        found.passed_over += [member.uri for member in members if not is_video]
    if verdicts != known:
        memo.write_json(verdicts)
    return found


def _are_frames(pictures: list[Source], unpacked: Location) -> bool:
    return not are_masks(pictures, unpacked)


def _is_footage(file: Source, unpacked: Location) -> bool:
    head = read_head(file, unpacked, signatures.HEAD_BYTES)
    if head.startswith(signatures.JPEG):
        head = read_head(file, unpacked, signatures.JPEGS_HEAD_BYTES)
    return signatures.is_footage(head)
