"""Save three pictures as KIND.png, and as KIND-HOW in other encodings, for the Go tests to compare.

Usage: resave.py OUT
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

PREDICTOR = 317
ORIENTATION = 274


def main(out: Path) -> None:
    y, x = np.mgrid[:40, :56]
    wave = np.clip(0.5 + 0.6 * np.sin(x / 9) * np.cos(y / 13), 0, 1)

    grey = Image.fromarray((255 * wave).astype(np.uint8))
    grey.save(out / "grey.png")
    grey.save(out / "grey-palette.gif")
    grey.save(out / "grey-lossy.webp", quality=100)
    grey.save(out / "grey-lzw.tif", compression="tiff_lzw", tiffinfo={PREDICTOR: 2})
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    grey.rotate(90, expand=True).save(out / "grey-turned.webp", lossless=True, exif=exif)

    colour = Image.fromarray(np.dstack([150 + x, 60 + y, 200 - x]).astype(np.uint8))
    colour.save(out / "colour.png")
    colour.save(out / "colour-exact.webp", lossless=True)
    colour.save(out / "colour-lossy.webp", quality=100)
    colour.save(out / "colour-packbits.tif", compression="packbits")

    deep = (3000 * wave).astype(np.uint16)
    Image.fromarray(deep).save(out / "deep.png")
    Image.fromarray(deep.astype(">u2")).save(out / "deep-big-endian.tif")
    floats = Image.fromarray((deep / 3000).astype(np.float32))
    floats.save(out / "deep-float.tif")
    floats.save(out / "deep-float-predictor.tif", compression="tiff_adobe_deflate", tiffinfo={PREDICTOR: 3})
    Image.fromarray(deep.astype(np.float32) - 1000).save(out / "deep-hounsfield.tif", compression="tiff_lzw")
    signed = Image.fromarray(deep.astype(np.int32) - 1000)
    signed.save(out / "deep-signed.tif")
    signed.save(out / "deep-signed-predictor.tif", compression="tiff_lzw", tiffinfo={PREDICTOR: 2})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
