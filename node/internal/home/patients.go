package home

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/fxamacker/cbor/v2"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"consilium/model/data"
	"consilium/model/lineage"
	"consilium/store"
)

// PatientsFile is the site's memory of who was on which side in each study. All of a home's studies share it.
const (
	PatientsFile     = "patients.cbor"
	patientsLockFile = "patients.lock"
	maxPatientsFile  = 1 << 30
)

// memory is by the ID of each study.
type memory map[string]*remembered

type remembered struct {
	// Lineage ends with the study itself. It is nil until the site has had the starting model, and outlives that file.
	Lineage lineage.Lineage `cbor:"1,keyasint,omitempty"`
	Record  data.Record     `cbor:"2,keyasint"`
	Flow    *data.Flow      `cbor:"3,keyasint,omitempty"` // of the images that were last used
}

type storedMemory struct {
	Format   int             `cbor:"1,keyasint"`
	Studies  cbor.RawMessage `cbor:"2,keyasint"`
	Checksum uint32          `cbor:"3,keyasint"`
}

var memoryDecoder, _ = cbor.DecOptions{MaxMapPairs: math.MaxInt32}.DecMode()

func (m memory) record(id string) *data.Record {
	if m[id] == nil {
		return nil
	}
	return &m[id].Record
}

// patientsSecret outlives a study and a restore.
func (h *Home) patientsSecret() []byte {
	mac := hmac.New(sha256.New, h.keys.Sealing[:])
	mac.Write([]byte("consilium patients 1"))
	return mac.Sum(nil)
}

func (h *Home) readMemory() (memory, error) {
	m, path := memory{}, filepath.Join(h.Dir, PatientsFile)
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	var stored storedMemory
	switch {
	case err != nil:
		return nil, err
	case memoryDecoder.Unmarshal(file, &stored) == nil && stored.Format > homeFormat:
		return nil, fmt.Errorf("%s has format %d, and this program reads format %d; install a newer release", path, stored.Format, homeFormat)
	case crc32.ChecksumIEEE(stored.Studies) != stored.Checksum || memoryDecoder.Unmarshal(stored.Studies, &m) != nil:
		return nil, fmt.Errorf("%s is damaged; delete it, and the site will tell who has trained by each study's seed alone", path)
	}
	for _, study := range m {
		study.Record.Secret = h.patientsSecret()
	}
	return m, nil
}

// remember applies a change that reports whether it made any. The node and a command may do so at once.
func (h *Home) remember(change func(memory) bool) (err error) {
	lock := flock.New(filepath.Join(h.Dir, patientsLockFile))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("the record of patients cannot be written: %w; check the home's permissions", err)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	m, err := h.readMemory()
	if err != nil || !change(m) {
		return err
	}
	studies, _ := cbor.Marshal(m) // plain data
	file, _ := cbor.Marshal(storedMemory{homeFormat, studies, crc32.ChecksumIEEE(studies)})
	if err := cmp.Or(maybe.WriteFile(filepath.Join(h.Dir, PatientsFile), file, 0o600), store.SyncDir(h.Dir)); err != nil {
		return fmt.Errorf("the record of patients cannot be written: %w; check that the disk has room", err)
	}
	return nil
}

// rememberStudy is remember for the home's own study.
func (h *Home) rememberStudy(change func(*remembered) bool) error {
	return h.remember(func(m memory) bool {
		id := h.study().ID
		study := cmp.Or(m[id], &remembered{Record: data.Record{Secret: h.patientsSecret()}})
		m[id] = study
		return change(study)
	})
}

// beginMemory notes the study's lineage, and whether the site can know all who will have trained in it.
// One whose keys replace a lost home's cannot.
func (h *Home) beginMemory(joining bool) error {
	whole := joining
	for _, m := range h.Founding.Members {
		whole = whole && (m.Name != h.Self.Name || m.Keys() == h.Self.Keys())
	}
	studies, err := h.Lineage()
	if err != nil && !errors.Is(err, ErrNoStart) {
		return err
	}
	return h.rememberStudy(func(study *remembered) bool {
		study.Lineage = studies
		if r := &study.Record; whole && !r.Whole && r.Used == nil {
			if r.Whole = true; !h.Founding.Private() { // a trial reading, before the study was accepted, could not stratify
				r.Placed = nil
			}
		}
		return true
	})
}

// doubtMemory is for a backup's, which lacks whoever has trained since.
func (h *Home) doubtMemory() error {
	return h.remember(func(m memory) bool {
		for _, study := range m {
			study.Record.Whole = false
		}
		return len(m) > 0
	})
}

// RememberUse must have succeeded before anything that is made from the images is sent or saved.
func (h *Home) RememberUse(images *data.Source) error {
	if h.Settings.Data == "" || images.All.Len() == 0 {
		return nil
	}
	return h.rememberStudy(func(study *remembered) bool {
		before := study.Flow
		study.Flow = new(images.Flow())
		return study.Record.Use(images) || before == nil || *before != *study.Flow
	})
}

// Provenance is Lineage, and the flow of the images that the study last used. Under privacy that is nil, as a report is passed on.
func (h *Home) Provenance() (studies lineage.Lineage, flow *data.Flow, err error) {
	m, err := h.readMemory()
	if err != nil {
		return nil, nil, err
	}
	if study := m[h.study().ID]; study != nil && !h.Founding.Private() {
		flow = study.Flow
	}
	studies, err = h.lineageIn(m)
	return studies, flow, err
}
