"""Pascal VOC: an XML file for each image, in which a box is two corners, in pixels."""

import posixpath
from collections.abc import Sequence
from xml.etree import ElementTree

from handful_data.errors import InputError
from handful_data.files import Files, read_file
from handful_data.text import decode_text, numbers_in, tidy
from .box import Box
from .listed import BoxFile, ListedBox, ListedImage, around, declared_size

FORMAT = "Pascal VOC"
_START = 1024


def voc_files(files: Files) -> list[str]:
    names = (name for name in files.names if name.lower().endswith(".xml"))
    return [n for n in names if b"<annotation" in files.peek(n, _START).replace(b"\0", b"")]


def read_voc(files: Files, names: Sequence[str]) -> BoxFile:
    return BoxFile(FORMAT, files, "", [_image(files, name) for name in names])


def _image(files: Files, name: str) -> ListedImage:
    where = str(files.path / name)
    try:
        root = ElementTree.fromstring(decode_text(read_file(files, name), where).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{where} is not valid XML ({error}).") from error
    if root.tag != "annotation":
        raise InputError(f"{where} is not in Pascal VOC's format, which starts with <annotation>.")
    # The name inside goes stale when both files are renamed.
    stem, inside = posixpath.splitext(name)[0], (root.findtext("filename") or "").strip()
    beside = posixpath.join(posixpath.dirname(name), inside)
    is_same = posixpath.splitext(beside)[0] == stem
    names = [beside] if is_same else [stem, posixpath.basename(stem)]
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    objects = enumerate(root.iterfind("object"), 1)
    boxes = [_box(one, f"{where}, object {number}") for number, one in objects]
    return ListedImage(where, [*names, *filter(None, [inside])], boxes, size)


def _box(thing: ElementTree.Element, where: str) -> ListedBox:
    label = tidy(thing.findtext("name") or "") or None
    if (box := thing.find("bndbox")) is not None:
        corners = [box.findtext(tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        left, top, right, bottom = numbers_in(corners, where)
        return ListedBox(where, Box(left, top, right - left, bottom - top, label))
    if xy := [point.findtext(axis) for point in thing.iterfind("polygon/pt") for axis in "xy"]:
        return ListedBox(where, Box(*around(numbers_in(xy, where)), label))
    raise InputError(f"{where}: it has neither a bndbox nor a polygon.")
