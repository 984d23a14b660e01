"""A small site. Frames show their own number, and a bright half marks each incident, so nothing here needs CLIP."""

from types import SimpleNamespace

import pytest

import framesift
from tests.support import footage

# Each file is 8 s long. The first two follow each other, and one incident runs across them.
FILES = {
    "gate/2026-03-03/235952.mp4": (0, range(160, 200)),
    "gate/2026-03-04/000000.mp4": (200, range(32)),
    "gate/2026-03-05/120000.mp4": (0, range(64, 96)),
    "2026-03-03/21/yard/30.00.mp4": (0, range(32, 64)),
    "2026-03-04/10/yard/00.00.mp4": (0, ()),
    "shed/unknown.mp4": (0, range(96, 128)),
}


def film(path, first, incident, colour=(20, 250, 250), **options):
    def pictures():
        for number in range(200):
            picture = footage.numbered(first + number)
            picture[60:] = colour if number in incident else picture[60:]
            yield picture

    return footage.encode(path, pictures(), (160, 120), **options)


@pytest.fixture
def site(tmp_path, cheap):
    def run(source="cctv", **settings):
        chosen = cheap | {"novelty.distance": 0.45, "report.pictures": 0, "report.clips": 0} | settings
        return framesift.run(tmp_path / source, tmp_path / "out", **chosen)

    for name, (first, incident) in FILES.items():
        film(tmp_path / "cctv" / name, first, incident, (20, 250, 250) if "gate" in name else (20, 250, 120))
    first = run(timezone="Europe/Berlin")
    return SimpleNamespace(out=tmp_path / "out", footage=tmp_path / "cctv", run=run, first=first, film=film)
