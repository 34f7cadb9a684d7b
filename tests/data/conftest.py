import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from octkeras.data.phantoms import draw_phantom
from octkeras.data.scans import ScanError, read_scans


@pytest.fixture
def volume():
    rng = np.random.default_rng(0)
    return np.stack([draw_phantom(label, rng) for label in ("CNV", "DME", "NORMAL")])


@pytest.fixture
def bscan(volume):
    return volume[0]


@pytest.fixture
def read():
    return lambda source: np.stack([scan.pixels for scan in read_scans(source)])


@pytest.fixture
def refusal():
    """The message with which a source is refused."""

    def refuse(source):
        with pytest.raises(ScanError) as caught:
            list(read_scans(source))
        return str(caught.value)

    return refuse


@pytest.fixture
def write_dicom():
    """Write `[frames, H, W]` as Ophthalmic Tomography. `encode` compresses one frame."""

    def write(path, frames, *, syntax=uid.ExplicitVRLittleEndian, encode=None, **tags):
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.SOPClassUID = uid.OphthalmicTomographyImageStorage
        dataset.SOPInstanceUID = "1.2.3"
        dataset.NumberOfFrames, dataset.Rows, dataset.Columns = frames.shape[:3]
        dataset.SamplesPerPixel, dataset.PixelRepresentation = 1, 0
        dataset.PhotometricInterpretation = "MONOCHROME2"
        dataset.BitsAllocated = dataset.BitsStored = 8 * frames.itemsize
        if encode:
            dataset.PixelData = encapsulate([bytes(encode(frame)) for frame in frames])
        else:
            dataset.PixelData = frames.tobytes()
        dataset.update(tags)
        dataset.HighBit = dataset.BitsStored - 1
        dataset.save_as(path, enforce_file_format=True)
        return path

    return write
