"""Writes what nibabel and pydicom read of the real volumes, and saves two of them again in other ways.

Usage: volumes.py VOLUMES OUT
"""

import random
import sys
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pydicom

volumes, out = Path(sys.argv[1]), Path(sys.argv[2])
TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def turned(image: Any, codes: str) -> Any:
    wanted = nibabel.orientations.axcodes2ornt(tuple(codes))
    return image.as_reoriented(nibabel.orientations.ornt_transform(nibabel.io_orientation(image.affine), wanted))


def load(path: Path) -> Any:
    return nibabel.load(path)


def save(name: str, image: Any, series: list[Any]) -> None:
    """Saves one volume as DICOM under shuffled names, and as NIfTI in two orientations, one with a qform alone."""
    (out / name / "dicom").mkdir(parents=True)
    for number, file in zip(random.Random(1).sample(range(len(series)), len(series)), series):
        file.InstanceNumber = None
        file.save_as(out / name / "dicom" / f"{number}.dcm")
    nibabel.save(turned(image, "LAS"), out / name / "las.nii")
    other = turned(image, "IRP")
    other.set_qform(other.affine, 1)
    other.set_sform(None, 0)
    nibabel.save(other, out / name / "irp.nii.gz")


for path in volumes.glob("hippocampus/*.nii.gz"):
    load(path).get_fdata().astype("<f4").T.tofile(out / f"{path.name}.values")

head = [pydicom.dcmread(path) for path in volumes.glob("head-ct/*.dcm")]
across, down = np.reshape(np.array(head[0].ImageOrientationPatient, float), (2, 3))
head.sort(key=lambda file: np.dot(np.array(file.ImagePositionPatient, float), np.cross(across, down)))
(out / "head-ct.order").write_text(" ".join(Path(str(file.filename)).name for file in head))
values = np.stack([file.pixel_array * float(file.RescaleSlope) + float(file.RescaleIntercept) for file in head])
values.astype("<f4").tofile(out / "head-ct.values")
affine = np.eye(4)
affine[:3, :3] = np.stack([across * head[0].PixelSpacing[1], down * head[0].PixelSpacing[0], [0, 0, 5]], axis=1)
save("ct", nibabel.Nifti1Image(values.T.astype(np.int16), TO_RAS @ affine), head)

# An MR volume as sagittal slices, each with a window of its own.
sagittal = turned(load(volumes / "hippocampus/hippocampus_003.nii.gz"), "PIR")
voxels = sagittal.get_fdata().astype(np.uint16)
slices = []
for i in range(voxels.shape[2]):
    file = pydicom.dcmread(volumes / "head-ct/01.dcm")
    file.SOPClassUID, file.Modality, file.RescaleIntercept = pydicom.uid.MRImageStorage, "MR", 0
    file.SeriesInstanceUID = "1.2.3"
    file.set_pixel_data(voxels[:, :, i].T, "MONOCHROME2", 16)
    file.WindowCenter, file.WindowWidth, file.PixelSpacing = 500 + 20 * i, 1000, [1, 1]
    file.ImageOrientationPatient, file.ImagePositionPatient = [0, 1, 0, 0, 0, -1], [-i, 0, 0]
    file.pop("PixelPaddingValue", None)
    slices.append(file)
save("mr", nibabel.Nifti1Image(voxels, sagittal.affine), slices)
