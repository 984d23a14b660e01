"""Telling footage from other files by its first bytes. The decoder has the last word on what passes here."""

import re

HEAD_BYTES = 8192
JPEGS_HEAD_BYTES = 4 << 20
JPEG = b"\xff\xd8\xff"
_BEGINNINGS = re.compile(
    rb"""
    ....(ftyp(?!M4[ABP]|hei[cmsx]|mif1|avif|crx)|moov|mdat|wide|styp|moof)  # MP4 and MOV, but not sound or photos
    | RIFF....(AVI|CDXA) | \x1a\x45\xdf\xa3 | \x30\x26\xb2\x75\x8e\x66 | FLV\x01 | OggS.{24,200}theora | \.RMF
    | DKIF | YUV4MPEG2 | DHAV | DAHUA | HXV[ST] | \x06\x0e\x2b\x34\x02\x05 | \x1f\x07\x00[\x3f\xbf]
    | \x00{2,3}\x01([\x09\x27\x47\x67\x40\x46\xb0\xb3]|[\x06\x21\x41\x61\x02].*\x00\x00\x01)  # Raw streams.
    | (\s*--|HTTP/1)[^\x00]{0,1000}(?i:image/jpeg)[^\x00]{0,500}\xff\xd8\xff  # A saved HTTP stream.
    """,
    re.VERBOSE | re.DOTALL,
)
# Recorders put headers of their own before these.
_ANYWHERE = re.compile(
    rb"\x00\x00\x01\xba[\x21-\x7f].{7,16}\x00\x00\x01[\xbb-\xef]|(\x47.{187}){8}|(\x47.{191}){8}|\x00\x00\x00\x01(\x67[\x42\x4d\x64]|\x40\x01\x0c)",
    re.DOTALL,
)
_NEXT_JPEG = re.compile(rb"\xff\xd9[\x00\r\n]{0,16}\xff\xd8\xff")
_FEWEST_JPEGS = 4  # A phone's photo may carry a depth map and a gain map behind it.


def is_footage(head: bytes) -> bool:
    if head.startswith(JPEG):
        return len(_NEXT_JPEG.findall(head)) + 1 >= _FEWEST_JPEGS
    return bool(_BEGINNINGS.match(head) or (b"\0" in head and _ANYWHERE.search(head)))
