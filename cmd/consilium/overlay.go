package main

import (
	"errors"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxStem leaves room for the suffix within a file name's 255 bytes.
const maxStem = 200

var overlayName = regexp.MustCompile(`\.(gradcam|gradcam\+\+|rollout)(-\d+)?\.png$`)

// writeOverlay saves the heat map of source as a new file in dir that only its owner can read, and returns its path.
// Where the name is taken, it counts up: scan.gradcam.png, scan.gradcam-2.png and so on.
func writeOverlay(dir, source, method string, overlay image.Image) (string, error) {
	failed := func(err error) (string, error) {
		return "", fmt.Errorf("a heat map cannot be written (%w); name a folder with room that you can write to as --out", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return failed(err)
	}
	stem := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
	stem = strings.ToValidUTF8(stem[:min(len(stem), maxStem)], "")
	path := filepath.Join(dir, stem+"."+method+".png")
	for next := 2; ; next++ {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			path = filepath.Join(dir, fmt.Sprintf("%s.%s-%d.png", stem, method, next))
			continue
		}
		if err != nil {
			return failed(err)
		}
		if err := errors.Join(png.Encode(file, overlay), file.Close()); err != nil {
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
