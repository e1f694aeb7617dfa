package data

import (
	"errors"
	"io"

	"consilium/model/data/internal/dicom"
)

// These write a picture as a DICOM secondary capture, in the study of the image that it was made from.
type (
	CaptureSource = dicom.Source
	Capture       = dicom.Capture
	Recorder      = dicom.Recorder
)

// ReadCaptureSource gives an error in words that fit Skipped.Reason.
func ReadCaptureSource(path string) (source CaptureSource, err error) {
	err = withFile(path, func(file *io.SectionReader) (err error) {
		head := make([]byte, 512)
		if n, _ := file.ReadAt(head, 0); !dicom.Sniff(head[:n]) { // a short file has a short head
			return errors.New("not a DICOM file, so it has no study")
		}
		source, err = dicom.ReadSource(file)
		return err
	})
	return source, err
}
