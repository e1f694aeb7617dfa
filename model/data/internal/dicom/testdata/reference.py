"""Write what pydicom makes of DICOM files, for the Go tests to compare with.

Usage: reference.py OUT FILE...
OUT/NAME.stored gets the stored samples and OUT/NAME.shown the red, green and blue levels
from 0 to 1, both as float64. A grey image that has no window gets no levels.
"""

import sys
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, pixels


def shown(dataset: Dataset) -> np.ndarray | None:
    values = dataset.pixel_array
    model = dataset.PhotometricInterpretation
    if model == "PALETTE COLOR":
        colours = pixels.apply_color_lut(values, dataset)
        return colours / np.iinfo(colours.dtype).max
    if not model.startswith("MONOCHROME"):
        return values / (2**dataset.BitsStored - 1)
    if "WindowCenter" not in dataset:
        return None
    # pydicom's output range depends on the file, so two extremes show where it ends.
    rescaled = np.append(pixels.apply_modality_lut(values, dataset), [-1e12, 1e12])
    *levels, low, high = pixels.apply_voi_lut(rescaled, dataset)
    grey = (np.array(levels) - low) / (high - low)
    return np.repeat(1 - grey if model == "MONOCHROME1" else grey, 3)


def main(out: Path, files: list[Path]) -> None:
    for file in files:
        dataset = dcmread(file)
        stored = pixels.pixel_array(dataset, raw=True)
        stored.astype("<f8").tofile(out / f"{file.name}.stored")
        if (levels := shown(dataset)) is not None:
            levels.astype("<f8").tofile(out / f"{file.name}.shown")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
