package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"consilium/model/data/internal/dicom"
)

// checkRead is checkLosses, with the true cause where that is a missing GDCM, or that no file is a diagnostic image.
func (l *listing) checkRead(path string, read int, entries []*entry) error {
	err, compressed := checkLosses(path, read, l.lost), 0
	for _, e := range entries {
		if errors.Is(e.err, dicom.ErrNeedsGDCM) {
			compressed++
		}
	}
	advice := fmt.Sprintf("%s %s GDCM, which is not installed; run `%s`, and try again",
		english.Plural(compressed, "compressed DICOM file", ""), english.PluralWord(compressed, "needs", "need"), dicom.InstallGDCM())
	loss, isLoss := errors.AsType[*LossError](err)
	passedOver := slices.IndexFunc(entries, func(e *entry) bool { return e.err == nil || errors.Is(e.err, dicom.ErrNoImage) })
	switch {
	case compressed > 0 && isLoss:
		loss.text = fmt.Sprintf("%d of the %d files in %s cannot be used: %s", len(l.lost), read+len(l.lost), path, advice)
	case compressed > 0:
		l.warnings = append(l.warnings, "Left out: "+advice+".")
	case read == 0 && !isLoss && passedOver >= 0:
		reason := errBlank
		if e := entries[passedOver]; e.err != nil {
			reason = e.err
		}
		return &LossError{l.strays, fmt.Sprintf("%s holds no images to learn from, only files such as %s (%v); export the diagnostic series",
			path, l.originals[passedOver].path, reason)}
	}
	return err
}
