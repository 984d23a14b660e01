"""Finding the folders of numbered pictures that are videos."""

import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from framesift.files import Location
from framesift.hashing import digest
from framesift.sources.reading import read_head
from framesift.sources.source import PICTURE_SUFFIXES, Picture, Source, has_suffix

FEWEST_PICTURES = 10
_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)")
_NAMED_MASKS = re.compile(r"(?<![a-z])(gt|masks?|labels?|annotations?|ground.?truth)(?![a-z])", re.IGNORECASE)


def frame_folders(files: Iterable[Source]) -> Iterator[tuple[Source, list[Source]]]:
    """Each run of numbered pictures as one source, with the files that it is made of."""
    folders = defaultdict[str, defaultdict[tuple[str, str], dict[int, Source]]](lambda: defaultdict(dict))
    for file in files:
        folder, _, name = file.uri.rpartition("/")
        if has_suffix(name, PICTURE_SUFFIXES) and (match := _NUMBERED.fullmatch(name)):
            folders[folder][match[1], match[3].lower()].setdefault(int(match[2]), file)
    for runs in folders.values():
        steps = {pattern: step for pattern, pictures in runs.items() if (step := _step(sorted(pictures)))}
        for (prefix, suffix), step in steps.items():
            numbers = sorted(pictures := runs[prefix, suffix])
            ordered, tail = [pictures[number] for number in numbers], f"/{prefix}*{suffix}" * (len(steps) > 1)
            yield _joined(ordered, [(number - numbers[0]) // step for number in numbers], tail), ordered


def _step(numbers: list[int]) -> int | None:
    """By how much frames' numbers rise. Loose snapshots are few, or have no usual step."""
    steps = Counter(later - earlier for earlier, later in itertools.pairwise(numbers))
    if len(numbers) < FEWEST_PICTURES or 2 * steps[min(steps)] < len(numbers) - 1:
        return None
    return min(steps)


def _joined(files: list[Source], places: list[int], tail: str) -> Source:
    first = files[0]
    pictures = (
        Picture(place, file.size, file.parts[-1] if file.parts else file.file.rpartition("/")[2])
        for place, file in zip(places, files, strict=True)
    )
    return replace(
        first,
        name=first.name.rpartition("/")[0] + tail,
        uri=first.uri.rpartition("/")[0] + tail,
        size=sum(file.size for file in files),
        stamp=digest([places, [file.stamp for file in files]]) if all(file.stamp for file in files) else "",
        parts=first.parts[:-1],
        problem=next((file.problem for file in files if file.problem), None),
        pictures=tuple(pictures),
    )


def are_masks(files: list[Source], unpacked: Location) -> bool:
    """Masks are black and white. Where the path calls them masks, they may have a few classes, or JPEG's noise."""
    from PIL import Image

    is_named = bool(_NAMED_MASKS.search("/".join(files[0].name.split("/")[-3:])))
    for file in files[:: len(files) // 4]:
        with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            counts = np.array(Image.open(io.BytesIO(read_head(file, unpacked, file.size))).convert("L").histogram())
            few_levels = np.count_nonzero(counts) <= 16 or counts[16:240].sum() < counts.sum() / 100
            if not counts[2:255].any() or (is_named and few_levels):
                continue
        return False
    return True
