package home

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/renameio/v2/maybe"

	"consilium/model/data"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// Validates reports whether the site stands apart from the study's sums, to test its model on all the site's images.
func (h *Home) Validates() bool {
	if task.Can[task.Observer](tasks.For(h.Founding)) {
		return h.missedEvaluatedTest()
	}
	return h.Settings.Role == Validate
}

// missedEvaluatedTest reports whether the site was a member of the study that made the evaluated model, and in none of its sums.
// The others score the same patients again, so the evaluation's sum less that study's would be this site's result.
func (h *Home) missedEvaluatedTest() bool {
	hashes := h.Founding.Pretrained()
	if len(hashes) == 0 || !task.Can[task.ImageReader](tasks.For(h.Founding)) { // a trainer's patients are on no record
		return false
	}
	studies, _, _ := h.LineageOf(h.weightsPath(hashes[0])) // without the file, or the memory, the site cannot start
	m, _ := h.readMemory()
	return len(studies) > 0 && m.record(studies[len(studies)-1].ID).TrainedNoOne()
}

// Trains reports whether the site's images go into a model. Otherwise they are all in its Test set.
func (h *Home) Trains() bool {
	return h.Settings.Role != Validate && !task.Can[task.Observer](tasks.For(h.Founding))
}

// forTesting leaves out the patients who made the study's starting model, once the site has that. The result replaces the source.
func (h *Home) forTesting(source *data.Source) (*data.Source, error) {
	tested := source.AsTest()
	if files, err := h.pretrainedFiles(); err == nil && files != nil {
		unseen, err := h.Unseen(tested, files...)
		if err != nil {
			return source, err
		}
		tested.Found, tested.All, tested.Test, tested.Warnings = tested.All, unseen.All, unseen.All, unseen.Warnings
	}
	return tested, nil
}

// CopyEvaluated writes the file that a study evaluates, as it came.
func (h *Home) CopyEvaluated(w io.Writer) error {
	files, err := h.pretrainedFiles()
	if err != nil || files == nil {
		return cmp.Or(err, errors.New("a census has no model; 'consilium census' shows what it found"))
	}
	return copyOf(os.DirFS(filepath.Dir(files[0])), filepath.Base(files[0]))(w)
}

// ownFile keeps what the site alone knows of a study's result.
const ownFile = "own.cbor"

// Own is a site's own part of a census, or its own test of a model, as it was at one height.
type Own struct {
	Height uint64  `cbor:"1,keyasint"`
	Lanes  []int64 `cbor:"2,keyasint,omitempty"`
	Scores []byte  `cbor:"3,keyasint,omitempty"` // encoded task.SiteScores
}

// KeepOwn replaces what was kept before.
func (h *Home) KeepOwn(own Own) error {
	encoded, _ := cbor.Marshal(own) // a fixed type cannot fail
	if err := maybe.WriteFile(h.Path(ownFile), encoded, 0o600); err != nil {
		return fmt.Errorf("keeping this site's own result: %w; check that the disk has room", err)
	}
	return nil
}

// Own is empty if nothing was kept, or the file cannot be read.
func (h *Home) Own() (own Own) {
	if file, err := os.ReadFile(h.Path(ownFile)); err != nil || cbor.Unmarshal(file, &own) != nil {
		return Own{}
	}
	return own
}
