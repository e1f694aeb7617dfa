// Package lineage is the list of studies that made a model, which its file carries so that a later study can keep their patients out of its test.
package lineage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"consilium/model/data"
	"consilium/model/internal/weights"
)

const (
	metadataKey = "__metadata__"
	studiesKey  = "studies"

	maxStudies     = 256
	maxHeaderBytes = 4 << 20
)

// A Study is one that trained, fitted or calibrated a model.
type Study struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	data.Rule
}

// A Lineage lists studies, the oldest first.
type Lineage []Study

// Has reports whether the study with an ID is among them.
func (l Lineage) Has(id string) bool {
	return slices.ContainsFunc(l, func(s Study) bool { return s.ID == id })
}

// With adds the studies that it lacks.
func (l Lineage) With(studies ...Study) Lineage {
	l = slices.Clone(l)
	for _, s := range studies {
		if !l.Has(s.ID) {
			l = append(l, s)
		}
	}
	return l
}

// Then adds a study that starts from the model. It takes over the seed of the splits, and the shares that it leaves at zero, so that new
// patients are split as the old were. With a seed of its own, each study would rule out nine in ten of those that the last had left to test on.
func (l Lineage) Then(s Study) Lineage {
	var last data.Rule
	if len(l) > 0 {
		last = l[len(l)-1].Rule
		s.Seed = last.Seed
	}
	s.Validation, s.Test = cmp.Or(s.Validation, last.Validation, data.DefaultShare), cmp.Or(s.Test, last.Test, data.DefaultShare)
	return append(slices.Clone(l), s)
}

// Split has the options split as the last study does. record gives a site's record of a study or nil, and may be nil itself.
func (l Lineage) Split(o *data.Options, record func(id string) *data.Record) {
	studies := l.Earlier(record)
	last := studies[len(studies)-1]
	o.Seed, o.HeldOut = last.Seed, data.HeldOut{Shares: last.Shares, Record: last.Record, Earlier: studies[:len(studies)-1]}
}

// Earlier is the studies as package data takes them.
func (l Lineage) Earlier(record func(id string) *data.Record) (studies []data.Earlier) {
	for _, s := range l {
		e := data.Earlier{Rule: s.Rule}
		if record != nil {
			e.Record = record(s.ID)
		}
		studies = append(studies, e)
	}
	return studies
}

// A File is what the header of a file says of where it came from.
type File struct {
	Lineage Lineage
	// Architecture is empty unless Consilium exported it. The first release's exports have that, and no lineage.
	Architecture string
}

// Read finds nothing in a file that is not safetensors, such as a vocabulary.
func Read(path string) (f File, err error) {
	file, err := os.Open(path)
	if err != nil {
		return f, err
	}
	defer file.Close() //nolint:errcheck // only read
	_, metadata := readHeader(file)
	if metadata[weights.FormatKey] != "" {
		f.Architecture = metadata[weights.ArchitectureKey]
	}
	if f.Lineage, err = parse(metadata[studiesKey]); err != nil {
		return f, fmt.Errorf("model %s: its list of studies is damaged (%w); copy or export the model again", path, err)
	}
	return f, nil
}

func parse(text string) (l Lineage, err error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &l); err != nil {
		return nil, err
	}
	if len(l) > maxStudies {
		return nil, fmt.Errorf("it has %d, and the limit is %d", len(l), maxStudies)
	}
	for _, s := range l {
		if min(s.Validation, s.Test) < 0 || max(s.Validation, s.Test) > data.MaxShare {
			return nil, fmt.Errorf("%.40q holds out shares that are out of range", s.Name)
		}
	}
	return l, nil
}

// readHeader gives nil for what is no safetensors header.
func readHeader(r io.Reader) (header map[string]json.RawMessage, metadata map[string]string) {
	var length uint64
	if binary.Read(r, binary.LittleEndian, &length) != nil || length > maxHeaderBytes {
		return nil, nil
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil || json.Unmarshal(text, &header) != nil || json.Unmarshal(header[metadataKey], &metadata) != nil {
		return nil, nil
	}
	return header, metadata
}

// Save writes what save does, with the lineage in its metadata. A model that is not saved as safetensors is left as it is.
func (l Lineage) Save(w io.Writer, save func(io.Writer) error) error {
	if len(l) == 0 {
		return save(w)
	}
	var file bytes.Buffer
	if err := save(&file); err != nil {
		return err
	}
	whole := file.Bytes()
	header, metadata := readHeader(&file)
	if metadata == nil {
		_, err := w.Write(whole)
		return err
	}
	studies, _ := json.Marshal(l) // these three hold only text and finite numbers
	metadata[studiesKey] = string(studies)
	header[metadataKey], _ = json.Marshal(metadata)
	text, _ := json.Marshal(header)
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...) // so that the tensors stay aligned
	_, err := io.Copy(w, io.MultiReader(bytes.NewReader(binary.LittleEndian.AppendUint64(nil, uint64(len(text)))), bytes.NewReader(text), &file))
	return err
}
