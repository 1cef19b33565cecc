"""A few made-up birds in CUB's layout."""

import pickle
from pathlib import Path

import numpy as np
from PIL import Image

# Left, top, width, height. Each bird fills its box with white, on black.
BOX = (30, 20, 40, 20)


def write_birds(folder="birds", texts="text"):
    root, keys = Path(folder), [f"00{species}.Kind_{species}/bird_{i}" for species in (1, 2, 3) for i in range(2)]
    files = {
        "CUB_200_2011/images.txt": "".join(f"{3 * i + 1} {key}.jpg\n" for i, key in enumerate(keys)),
        "CUB_200_2011/bounding_boxes.txt": "".join(f"{3 * i + 1} 30.0 20.0 40.0 20.0\n" for i in range(len(keys))),
        **{f"{texts}/{key}.txt": f"first of {i}\nsecond of {i}\n" for i, key in enumerate(keys)},
    }
    for split, chosen in {"train": keys[:4], "test": keys[4:]}.items():
        embeddings = [np.full((2, 1024), keys.index(key), np.float32) + np.array([[0], [0.5]]) for key in chosen]
        stored = {"filenames": chosen, "class_info": [np.int64(key[2]) for key in chosen]}
        for name, value in (stored | {"char-CNN-RNN-embeddings": embeddings}).items():
            files[f"{split}/{name}.pickle"] = pickle.dumps(value, 2)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    picture = Image.new("RGB", (120, 80))
    picture.paste("white", (BOX[0], BOX[1], BOX[0] + BOX[2], BOX[1] + BOX[3]))
    for key in keys:
        (root / "CUB_200_2011/images" / key).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / "CUB_200_2011/images" / f"{key}.jpg", quality=100)
    return root
