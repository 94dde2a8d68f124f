"""Draw the pictures in docs/plots.md from that page's own code: python docs/images/make.py"""

import re
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*!\[[^\]]*\]\(images/([\w-]+\.png)\))?", re.DOTALL)

namespace = {}
for code, picture in BLOCK.findall((HERE.parent / "plots.md").read_text(encoding="utf-8")):
    exec(code, namespace)
    if picture:
        namespace["figure"].savefig(HERE / picture, dpi=90)
        Image.open(HERE / picture).convert("RGB").quantize(128).save(HERE / picture, optimize=True)
