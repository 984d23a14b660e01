"""Finding what is left to extract, and refusing what would lose results."""

import importlib.util
import itertools
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from framesift.console import counted, note, note_once, some
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import StorageError, UsageError
from framesift.extraction.tasks import Task, areas_entry
from framesift.files import in_parallel, locate
from framesift.hashing import digest
from framesift.sources.source import ASSUMED_FPS, Source
from framesift.store import FeatureSet, Store, VideoRow
from framesift.store.troubles import Setback
from framesift.video.areas import Areas


def stored_rows(store: Store) -> dict[str, VideoRow]:
    rows = store.videos.all(update_index=True)
    if not rows and any(each.contents() for each in store.score_sets()):
        raise StorageError(
            f"{store.root} has scores, but its videos/ is empty or missing; restore it, or use another OUT"
        )
    return rows


def sets_to_replace(store: Store, recipes: dict[str, FeatureRecipe], allowed: bool) -> list[str]:
    """The stored sets that other recipes made. Unless replacing is allowed, the first is refused."""
    clashing = [name for name, recipe in recipes.items() if not store.features(name).made_by(recipe.values())]
    for name in () if allowed else clashing:
        store.features(name).refuse_clash(recipes[name].values())
    return [name for name in clashing if store.features(name).contents()]


def by_decoder(recipes: dict[str, FeatureRecipe]) -> list[dict[str, FeatureRecipe]]:
    """The recipes in groups that share one pass over each video."""
    decoders = sorted({recipe.snippets.decoder for recipe in recipes.values()}, reverse=True)
    if "decord" in decoders and not importlib.util.find_spec("decord"):
        raise UsageError("decoder=decord needs the extra: pip install '.[decord]'")
    return [{name: each for name, each in recipes.items() if each.snippets.decoder == one} for one in decoders]


def refuse_losing(feature_set: FeatureSet, videos: dict[str, Source], rows: dict[str, VideoRow]) -> None:
    """A set may be replaced only by a job that has the footage to make all of it again."""

    def is_at_hand(row: VideoRow) -> bool:
        source = videos.get(row.video)
        if source is None or source.problem or row.source is None:
            return False
        return not _has_changed(row, source) or source.size > Source.from_json(row.source).size  # It may be growing.

    if lost := [row.video for row in feature_set.held(rows.values()) if not is_at_hand(row)]:
        raise UsageError(
            f"replacing the features '{feature_set.name}' would lose those of {counted(len(lost), 'video')} whose "
            f"footage has expired, has changed or is not among the sources ({some(lost, 3)}); keep both sets with "
            "another --name, name all the sources, or first remove expired videos with `framesift prune OUT --delete`"
        )


def note_unreachable(
    store: Store, videos: dict[str, Source], rows: dict[str, VideoRow], unmended: Collection[str]
) -> None:
    """Record which videos with results cannot be reached, and forget the setbacks that are over."""
    changes: dict[str, Setback | None] = {}
    for video, source in videos.items():
        if (row := rows.get(video)) and row.status != "failed" and source.unreachable:
            changes[video] = Setback("unreachable", f"{source.problem}; its results stay")
        elif not (video in unmended or (row and _has_changed(row, source))):
            changes[video] = None
    store.troubles.update(changes)


def note_unknown_cameras(store: Store, videos: dict[str, Source]) -> None:
    """A mistyped name would leave the camera's areas and concerns unused."""
    if named := store.cameras().keys():
        found = set(store.camera_of({video: source.uri for video, source in videos.items()}).values())
        for name in sorted(named - found):
            note_once(
                f"No video belongs to the camera '{name}' in the settings; the cameras are {some(sorted(found), 10)}"
            )


def note_archived(tasks: list[Task], archived: Collection[str]) -> None:
    """A listing does not say which archived files have been restored, so each is asked for a byte."""

    def is_frozen(file: str) -> bool:
        with suppress(StorageError, FileNotFoundError), locate(file).ranges() as read:
            return not read(0, 1)
        return True

    if files := sorted({task.source.file for task in tasks if task.source.file in archived}):
        frozen = list(itertools.compress(files, in_parallel(is_frozen, files, locate(files[0]))))
        if frozen:
            note(f"{counted(len(frozen), 'file')} cannot be read until restored from Glacier: {some(frozen, 3)}")


def pending(
    store: Store,
    videos: dict[str, Source],
    rows: dict[str, VideoRow],
    recipes: dict[str, FeatureRecipe],
    retry_failed: bool,
    mended: Collection[str],
    rates: dict[str, float],
) -> list[Task]:
    digests, setbacks = {name: digest(recipe.values()) for name, recipe in recipes.items()}, store.troubles.setbacks()
    present = {
        name: store.features(name).contents() if store.features(name).made_by(recipe.values()) else ()
        for name, recipe in recipes.items()
    }
    areas, tasks = areas_by_video(store, {video: source.uri for video, source in videos.items()}), []
    made_with = {name: store.features(name).ledger.entries() for name, each in recipes.items() if each.spec.focuses}

    def is_current(name: str, video: str) -> bool:
        return video in present[name] and (name not in made_with or made_with[name][video] == areas_entry(areas[video]))

    for video, source in videos.items():
        row = rows.get(video)
        task = Task(video, source, digests, row, picture_fps=rates.get(video, ASSUMED_FPS), areas=areas[video])
        if row and row.status != "failed" and (video in mended or _has_changed(row, source)):
            task = replace(task, supersedes=True, mends=video in mended)
            hopeless = video in setbacks and setbacks[video].stamp == task.setback_stamp and not retry_failed
            tasks += [] if source.unreachable or hopeless else [task]
            continue
        counts = row and row.status != "failed"
        may_work_now = row and not counts and row.lenses is None  # It failed in format 1, which knew fewer formats.
        given_up = row.failed_recipes if row and not (row.retry or retry_failed or may_work_now) else []
        lacking = {
            name: recipe
            for name, recipe in digests.items()
            if not (counts and is_current(name, video)) and recipe not in given_up
        }
        tasks += [replace(task, recipes=lacking)] if lacking else []
    return _superseding_leftovers(store, tasks)


def areas_by_video(store: Store, uris: dict[str, str]) -> dict[str, Areas]:
    areas = {name: Areas.of(each.watch, each.ignore) for name, each in store.cameras().items()}
    cameras = store.camera_of(uris) if any(areas.values()) else {}
    return {video: areas.get(cameras.get(video, ""), Areas()) for video in uris}


def _has_changed(row: VideoRow, source: Source) -> bool:
    return (row.uri, row.stamp) != (source.uri, source.stamp)


def _superseding_leftovers(store: Store, tasks: list[Task]) -> list[Task]:
    """Results without a row, as a killed job leaves them, may be of other footage. They must not gain one."""
    uncommitted = {task.video for task in tasks if not task.earlier or task.earlier.status == "failed"}
    contents = [each.contents() for each in store.sets()] if uncommitted else []
    left = {video for video in uncommitted if any(video in each for each in contents)}
    return [replace(task, supersedes=True) if task.video in left else task for task in tasks]
