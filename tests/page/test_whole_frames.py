"""A pile of whole frames, started from good parts alone."""

import io
import re

import numpy as np
import pytest
from PIL import Image

import handful
from frames import frame, frames, write_frames

pytestmark = pytest.mark.slow


def test_an_inspection_starts_with_the_strangest_and_shows_where(
    start, visit, encoder_folder, tmp_path
):
    write_frames(tmp_path / "sound", frames(0, 12))
    pile = write_frames(tmp_path / "parts", frames(100, 8))
    write_frames(pile, [frame(200 + n, "rust", at=(0.8, 0.3)) for n in range(3)], "rusty")
    tab = visit(start("--support=sound", model=("--encoder", encoder_folder), pile=pile))
    tab.ask("export", name="folders", path="sorted")  # It waits for the close look.
    assert len(list(tmp_path.glob("sorted/_unknown/rusty*"))) == 3
    tab.expect("#view-title").to_have_text("Like no class")
    tab.expect("#places").to_be_visible()
    tab.expect('.tile[title*="rusty"]').to_have_count(3)
    assert sorted(tab.stems()[:3]) == ["rusty00", "rusty01", "rusty02"]

    def fetched(selector):
        address = tab.page.locator(selector).first.evaluate("image => image.src")
        return np.asarray(Image.open(io.BytesIO(tab.page.request.get(address).body())), float)

    tab.page.click("#places")
    tab.expect("#grid img >> nth=0").to_have_attribute("src", re.compile("place"))
    redness = fetched("#grid img") @ (1, -1, 0) > 60
    assert redness.mean() > 2 * (19 / 255) ** 2

    tab.page.locator("#grid").press("v")
    tab.expect("#heat-map").to_be_visible()
    opacity = fetched("#heat-map")[..., 3]
    hottest = np.argwhere(opacity == opacity.max()).mean(axis=0) / opacity.shape
    np.testing.assert_allclose(hottest, (0.3, 0.8), atol=0.08)
    tab.page.click("#heat")
    tab.expect("#heat-map").to_have_count(0)

    first = tab.ask("view", name="unfamiliar")["sections"][0]["images"][:1]
    tab.ask("mark", markings=[[first, "rust", ""]], tab="test", seen=10**9)
    tab.ask("export", name="predictor", path="saved")
    saved = handful.load_predictor(tmp_path / "saved")
    assert (saved.normal, list(saved.classes_)) == ("sound", ["rust", "sound"])
    assert "sound" not in saved.predict([frame(300, "rust"), frame(301, "ink")])
