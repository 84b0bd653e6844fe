"""Tells images from other files, by their names and their first bytes."""

import posixpath

from handful_data.files import Files

TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
HEIF_BRANDS = b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1"
RAW = "camera raw files are not supported"
_SIGNATURES = b"\xff\xd8\xff", b"\x89PNG", b"GIF8", *TIFF_SIGNATURES
_READ = "jpg jpeg jfif png webp bmp tif tiff btf tf8 gif ppm pgm pbm avif heic heif"
# Many of these begin like TIFF files, but only their thumbnails or mosaics could be read.
_RAW = "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2"
_RAW += " srf srw x3f"
_VIDEO = "3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv"
_OTHER = "czi dcm dicom dm3 dm4 exr fit fits hdr ico j2k jp2 jxl lif mrc nd2 nii nrrd oib pcx psd"
_OTHER += " svg tga vsi"
_IMAGE_SUFFIXES = {f".{name}" for name in f"{_READ} {_RAW}".split()}
_UNSUPPORTED = {
    f".{name}": reason
    for names, reason in (
        (_RAW, RAW),
        (_VIDEO, "videos are not supported, so save its frames as images"),
        (_OTHER, "its format is not supported, so save it as TIFF or PNG"),
    )
    for name in names.split()
}


def suffix_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in _IMAGE_SUFFIXES


def why_unsupported(files: Files, name: str) -> str | None:
    """For a file that is plainly a picture or a video, and cannot be read."""
    reason = _UNSUPPORTED.get(suffix_of(name))
    return reason if reason in (None, RAW) or not is_image(files, name) else None


def is_image(files: Files, name: str) -> bool:
    """Whether a file is an image, by its extension or failing that by its first bytes."""
    if has_image_suffix(name):
        return True
    start = files.peek(name, 12)
    bitmap = start[:2] == b"BM" and start[6:10] == bytes(4)
    return (
        start.startswith(_SIGNATURES) or start[8:] == b"WEBP" or start[4:] in HEIF_BRANDS or bitmap
    )
