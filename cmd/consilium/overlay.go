package main

import (
	"errors"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"consilium/model/data"
	"consilium/xai"
)

// maxStem leaves room for the suffix within a file name's 255 bytes.
const maxStem = 200

var overlayName = regexp.MustCompile(`\.(gradcam|gradcam\+\+|rollout)(-\d+)?\.(png|dcm)$`)

const pngFormat, dicomFormat = "png", "dicom"

// overlays writes heat maps to a folder.
type overlays struct {
	dir, method, format string

	recorder  data.Recorder
	from      place // of the next map
	source    data.CaptureSource
	sourceErr error
}

// follow says which image the next maps are of. If the format cannot take that, it is skipped.
func (o *overlays) follow(from place, in *data.Inputs) bool {
	if o.format == dicomFormat && from.Path != o.from.Path {
		if o.source, o.sourceErr = data.ReadCaptureSource(from.Path); o.sourceErr != nil {
			in.Skipped = append(in.Skipped, data.Skipped{Path: from.Path, Reason: o.sourceErr.Error() + "; use --format png"})
		}
	}
	o.from = from
	return o.sourceErr == nil
}

func (o *overlays) encode(w io.Writer, e xai.Explanation) error {
	if o.format == pngFormat {
		return png.Encode(w, e.Figure())
	}
	return o.recorder.Write(w, data.Capture{
		Source: o.source, Frame: o.from.Frame, Picture: e.Figure(), Description: "Consilium heat map, research use only", Comment: e.Caption.String(),
	})
}

// write saves a heat map as a new file that only its owner can read, and returns its path.
// Where the name is taken, it counts up: scan.gradcam.png, scan.gradcam-2.png and so on.
func (o *overlays) write(stem, finding string, e xai.Explanation) (string, error) {
	failed := func(err error) (string, error) {
		return "", fmt.Errorf("a heat map cannot be written (%w); name a folder with room that you can write to as --out", err)
	}
	if err := os.MkdirAll(o.dir, 0o700); err != nil {
		return failed(err)
	}
	stem = filepath.Join(o.dir, strings.ToValidUTF8(stem[:min(len(stem), maxStem)], "")+"."+finding+o.method)
	extension := map[string]string{pngFormat: ".png", dicomFormat: ".dcm"}[o.format]
	path := stem + extension
	for next := 2; ; next++ {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			path = fmt.Sprintf("%s-%d%s", stem, next, extension)
			continue
		}
		if err != nil {
			return failed(err)
		}
		if err := errors.Join(o.encode(file, e), file.Close()); err != nil {
			return failed(errors.Join(err, os.Remove(path)))
		}
		return path, nil
	}
}

// withoutOverlays drops the heat maps of earlier runs, for when dir also holds the images.
func withoutOverlays(files []string, dir string) []string {
	out, err := os.Stat(dir)
	if err != nil {
		return files
	}
	return slices.DeleteFunc(files, func(path string) bool {
		if !overlayName.MatchString(path) {
			return false
		}
		folder, err := os.Stat(filepath.Dir(path))
		return err == nil && os.SameFile(folder, out)
	})
}
