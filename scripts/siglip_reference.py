#!/usr/bin/env python3
"""Print tests/it/search/transformers.json: SigLIP 2's vectors as `transformers` makes them.

It needs torch, transformers and pillow. Give it a folder with the model, or nothing to download it.
"""

import json
import sys

import numpy as np
import torch
from transformers import AutoModel, AutoProcessor

MODEL = "google/siglip2-base-patch16-224"
TEXTS = ["A woman in a red jacket", "eine Frau mit grüner Jacke, 2 Koffer 🧳 赤い服 𒀀"]


def rounded(vector: torch.Tensor) -> list[float]:
    return [round(value, 4) for value in (vector / vector.norm()).tolist()]


def main() -> None:
    name = sys.argv[1] if sys.argv[1:] else MODEL
    y, x = np.mgrid[:224, :224]
    picture = np.stack([x, y, (x // 16 + y // 16) % 2 * 255], -1).astype(np.uint8)
    inputs = AutoProcessor.from_pretrained(name)(
        text=[text.lower() for text in TEXTS],
        images=[picture],
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    with torch.no_grad():
        outputs = AutoModel.from_pretrained(name)(**inputs)
    texts = list(zip(TEXTS, map(rounded, outputs.text_embeds), strict=True))
    print(json.dumps({"texts": texts, "picture": rounded(outputs.image_embeds[0])}))


if __name__ == "__main__":
    main()
