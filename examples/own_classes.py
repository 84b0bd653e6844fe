"""Learn twelve look-alike characters from five labels of each: python examples/own_classes.py"""

import zipfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import handful
from handful_data.glyphs import write_glyphs

CLASSES, SHOTS, IMAGES = "BßβБbђЪЫPÞρq", 5, 20


def draw_characters() -> dict[str, list[Image.Image]]:
    """Stands in for your folders. Every call below takes paths too."""
    with TemporaryDirectory() as scratch:
        write_glyphs(Path(scratch, "glyphs.zip"), IMAGES)
        with zipfile.ZipFile(Path(scratch, "glyphs.zip")) as archive:
            return {
                name: [
                    Image.open(BytesIO(archive.read(f"U+{ord(name):04X}/{number}.png")))
                    for number in range(IMAGES)
                ]
                for name in CLASSES
            }


images = draw_characters()
few = {name: own[:SHOTS] for name, own in images.items()}
pile = [image for own in images.values() for image in own[SHOTS:]]
truth = [name for name in images for _ in range(IMAGES - SHOTS)]

instant = handful.load().fit(few)
print(f"With no training, {(instant.predict(pile) == truth).mean():.0%} of the pile is right.")

tuned = handful.tune(few, unlabelled=pile, time_limit=120)
estimate = tuned.estimate()
print(f"After tuning, {(tuned.predict(pile) == truth).mean():.0%} is right.")
print(f"From its labels alone, it expects {estimate.accuracy:.0%} ± {estimate.ci95:.0%}.")
