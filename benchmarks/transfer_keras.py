"""The Keras script that `transfer` times from a cold start: embed a directory's photographs."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from paleoml.modalities.photo import transforms


def main(directory: Path) -> None:
    import keras

    images = [
        transforms.resize_to_width(np.asarray(Image.open(path))) for path in directory.iterdir()
    ]
    crops = [crop for image in images for crop in (image, *transforms.split_into_tiles(image))]
    batch = np.array(
        [transforms.convert_to_rgb(transforms.resize_image(crop, 224, 224)) for crop in crops]
    )
    print(keras.saving.load_model("network.keras").predict(batch.astype(np.float32), verbose=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
