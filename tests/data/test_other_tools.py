"""Images as microscopes, cameras and editors write them."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from handful_data.errors import UnreadableImageError
from handful_data.files import Folder
from handful_data.images.rasters import Decoding
from handful_data.images.reading import read_header, read_image
from image_files import decoded, distance, encoded, tiff

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (2, 3, 3), np.uint8)).resize(
    (48, 32)
)


@pytest.mark.parametrize("names_itself", [True, False])
@pytest.mark.parametrize("is_beside", [True, False])
def test_each_file_of_an_ome_series_gives_its_own_frame(
    tmp_path, monkeypatch, names_itself, is_beside
):
    planes = "".join(
        f'<TiffData FirstT="{n}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(3)
    )
    for n in range(3):
        own = f' UUID="urn:uuid:{n}"' * names_itself
        text = (
            f'<?xml version="1.0"?><OME{own}><Image ID="Image:0"><Pixels DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="8" SizeY="8" SizeC="1" SizeZ="1" SizeT="3">{planes}</Pixels>'
            "</Image></OME>"
        )
        frame = np.full((8, 8), 50 + 50 * n, np.uint8)
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", frame, description=text, metadata=None)
    monkeypatch.chdir(tmp_path if is_beside else tmp_path.parent)
    frames = [read_image(Folder(tmp_path), f"{n}.ome.tif") for n in range(3)]
    assert [frame.getpixel((0, 0)) for frame in frames] == [(50,) * 3, (100,) * 3, (150,) * 3]


def test_frames_that_an_ome_file_promises_and_lacks_are_not_made_up():
    whole = tiff(np.zeros((5, 8, 8), np.uint8), ome=True, metadata={"axes": "TYX"})
    text = tifffile.TiffFile(io.BytesIO(whole)).ome_metadata
    cut = tiff(np.full((8, 8), 90, np.uint8), description=text, metadata=None)
    assert decoded(cut).getpixel((0, 0)) == (90, 90, 90)


@pytest.mark.parametrize("has_thumbnail", [True, False])
def test_a_raw_file_is_known_by_its_mosaic_whatever_its_name(has_thumbnail):
    with tifffile.TiffWriter(raw := io.BytesIO()) as writer:
        if has_thumbnail:
            writer.write(np.asarray(PICTURE), subifds=1, subfiletype=1, metadata=None)
        writer.write(np.ones((64, 96), np.uint16), photometric="cfa", metadata=None)
    with pytest.raises(UnreadableImageError, match="camera raw"):
        decoded(raw.getvalue())


@pytest.mark.parametrize("suffix", ["nrw", "3FR", "iiq", "erf", "sr2", "raf", "rw2"])
def test_a_raw_file_is_known_by_its_name_whatever_it_holds(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(tiff(np.ones((8, 8), np.uint16)))
    with pytest.raises(UnreadableImageError, match="camera raw"):
        read_image(Folder(tmp_path), f"a.{suffix}")


SHORT, ASCII, RATIONAL = 3, 2, 5


@pytest.mark.parametrize(
    "tags",
    [
        [(274, SHORT, 1, b"\6\0\0\0"), (282, ASCII, 3, b"72\0\0")],
        [(274, SHORT, 1, b"\6\0\0\0"), (296, ASCII, 4, b"abc\0")],
        [(274, SHORT, 1, b"\6\0\0\0"), (305, RATIONAL, 1, b"\x08\0\0\0")],
        [(274, ASCII, 2, b"6\0\0\0")],
        [(274, 1, 1, b"\6\0\0\0")],
    ],
)
def test_a_tag_of_the_wrong_type_leaves_a_photo_upright(tmp_path, tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    raw = encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)
    assert distance(decoded(raw), PICTURE) < 5
    (tmp_path / "a.jpg").write_bytes(raw)
    assert read_header(Folder(tmp_path), "a.jpg", Decoding())[:2] == PICTURE.size


@pytest.mark.parametrize("add", ["add_itxt", "add_text"])
@pytest.mark.parametrize("is_packed", [True, False])
def test_a_png_with_megabytes_of_notes_is_read(add, is_packed):
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    getattr(notes, add)("XML:com.adobe.xmp", "<rdf:li/>" * 300_000, zip=is_packed)
    exif[274] = 3
    assert decoded(encoded(PICTURE.rotate(180), pnginfo=notes, exif=exif)) == PICTURE


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "seen"),
    [
        (1, 13, (200, 80, 60), (200, 80, 60)),
        (12, 13, (234, 51, 35), (255, 0, 0)),  # sRGB's red, in Display P3.
        (12, 13, (117, 251, 76), (0, 255, 0)),
        (9, 16, (148, 148, 148), (255, 255, 255)),  # White paper in PQ: 203 cd/m².
        (9, 16, (97, 97, 97), (100, 100, 100)),  # 26 cd/m².
        (9, 18, (97, 97, 97), (100, 100, 100)),  # The same in HLG.
    ],
)
def test_heic_s_own_colour_space_is_converted(primaries, transfer, stored, seen):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    raw = encoded(Image.new("RGB", (64, 64), stored), "HEIF", quality=-1, chroma=444, **codes)
    assert distance(decoded(raw).getpixel((9, 9)), seen) < 7


def test_avif_s_own_colour_space_is_converted():
    raw = encoded(Image.new("RGB", (64, 64), (234, 51, 35)), "AVIF", quality=100)
    assert distance(decoded(raw).getpixel((9, 9)), (234, 51, 35)) < 2
    in_p3 = raw.replace(b"colrnclx\0\1", b"colrnclx\0\x0c")
    assert distance(decoded(in_p3).getpixel((9, 9)), (255, 0, 0)) < 7
