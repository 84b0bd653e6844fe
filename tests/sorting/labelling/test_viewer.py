"""What the server gives the viewer, and how a browser is led to it."""

import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from PIL import ExifTags, Image

from support import handful_command, wait_until


def photo(path, taken, size=(40, 30), orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 {taken}"
    Image.new("RGB", size, (int(taken[-2:]), 90, 0)).save(path, exif=exif)


def test_a_burst_goes_by_capture_time_and_other_neighbours_by_name(project):
    os.mkdir("pile/trap")
    for number, taken in enumerate(["03:00:00", "03:12:09", "03:12:10", "03:12:12", "09:99:99"], 8):
        photo(f"pile/trap/{number}.jpg", taken)
    with project.open() as page:
        ids = dict(zip(page.stems(), page.ids(), strict=True))
        for stem, is_burst, wanted in (
            ("9", True, ["9", "10", "11"]),
            ("12", False, ["8", "9", "10", "11", "12"]),
            ("IMG_1", False, [f"IMG_{number}" for number in range(6)]),
        ):
            details = page.details(ids[stem])
            found = [Path(own["name"]).stem for own in details["neighbours"]]
            assert (details["is_burst"], found) == (is_burst, wanted)


def test_the_browser_gets_no_token_and_the_server_gives_every_pixel(project):
    photo("pile/A.jpg", "03:12:09", (6000, 4000), orientation=6)
    Path("browser.py").write_text("import sys; open('opened', 'w').write(sys.argv[1])")
    os.mkdir(home := project.folder / "home")
    browser = f"{Path(sys.executable).as_posix()} browser.py %s"
    environment = os.environ | {"BROWSER": browser, "HOME": str(home)}
    command = handful_command("label", "pile", *project.flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            address = server.stdout.readline().strip()
            wait_until(lambda: os.path.exists("opened") and Path("opened").read_text())
            (file,) = home.glob("*.html")
            assert (Path("opened").read_text(), file.stat().st_mode & 0o77) == (file.as_uri(), 0)
            assert re.search('url=(.*)"', file.read_text())[1] == address
            with urlopen(f"{address}images/full/0") as reply:
                assert Image.open(io.BytesIO(reply.read())).size == (4000, 6000)
            with urlopen(Request(f"{address}api/details", b'{"image": 0}')) as reply:
                details = json.load(reply)
            facts = details["width"], details["height"], details["taken"]
            assert facts == (4000, 6000, "2024-05-01 03:12:09")
            server.send_signal(signal.SIGINT)
            assert (server.wait(30), file.exists()) == (130, False)
        finally:
            server.kill()
