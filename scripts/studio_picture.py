"""Make docs/images/studio.png. It needs Chromium, and the `test` extra.

Run it from the root of the checkout: python -m scripts.studio_picture
"""

import io
from pathlib import Path

from PIL import Image

from benchmarks.studio import studio
from tests.studio.driving import choose, enter, press

with studio() as new_tab:
    page = new_tab()
    press(page, "Try a case", "tab")
    choose(page, "island", "Dream")
    enter(page, "bill_length_mm", "49")
    enter(page, "flipper_length_mm", "195")
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")

path = Path(__file__).resolve().parents[1] / "docs" / "images" / "studio.png"
image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)
