package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"consilium/model/data/internal/dicom"
)

// A listing is what a folder, a manifest or an archive names, before any image is decoded.
type listing struct {
	originals []original
	size      int       // the default side
	lost      []Skipped // what should have been an image, and was not
	strays    []Skipped
	warnings  []string
	close     func()

	findings, labelWarnings []string // where marks stand for classes
}

// An original is a file, or an array of an archive. It holds one image or several.
type original struct {
	path string // the file
	tags        // its name, and what its place says of its images
	// An array has a class for each image, and a way of its own to be read.
	classes []string
	frames  iter.Seq2[Frame, error]
	of      *Case // if it stands for all the files of one
}

// tags is what is known of an image besides its pixels.
type tags struct {
	name    string
	class   string
	patient string // a key; empty if unknown
	series  string // a folder whose images stay together where they have no patient
	bag     string // a case id, or a folder whose pictures are one case
	site    string
	report  string
	part    part
}

// A record is an image that has been decoded, but has no label number or final split yet.
type record struct {
	tags
	*frame
}

func newListing() *listing { return &listing{size: folderSize, close: func() {}} }

var digits = regexp.MustCompile(`\d+`)

// sort puts slice 9 before slice 10, so that neighbours in the list are neighbours in the scanner.
// A manifest's rows may then be in any order.
func (l *listing) sort() {
	keys := map[string]string{}
	for _, o := range l.originals {
		// Package collate's numeric order would put 0 last.
		keys[o.name] = digits.ReplaceAllStringFunc(foldPath(o.name), func(number string) string { return fmt.Sprintf("%020s", number) })
	}
	slices.SortFunc(l.originals, func(a, b original) int {
		return cmp.Or(strings.Compare(keys[a.name], keys[b.name]), strings.Compare(a.name, b.name))
	})
}

// read decodes what the cache lacks, and makes the source.
func (l *listing) read(ctx context.Context, path string, o Options) (_ *Source, err error) {
	step := max(o.SizeStep, 1)
	o.Size = cmp.Or(o.Size, (l.size+step-1)/step*step)
	if o.Multilabel {
		if o.Classes = l.findings; l.findings == nil {
			return nil, fmt.Errorf("%s is a folder, which gives an image one class, and the task is multilabel; name a manifest or an .npz that gives the findings, or set task=classify", path)
		}
	}
	// A wrong class is better named before a long wait than after it.
	if err := l.checkClasses(o); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	if o.Unit == CaseUnit {
		if err := l.gatherCases(ctx, o); err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
	}
	c, err := openCache(ctx, o)
	if err != nil {
		return nil, err
	}
	defer func() {
		if c.unlock(); err == nil {
			return
		}
		if closing := c.close(); closing != nil { // since a join loses the mark of a nameless error
			err = errors.Join(err, closing)
		}
	}()
	entries, err := c.fill(ctx, l.originals)
	if err != nil {
		return nil, err
	}
	if o.Unit == CaseUnit {
		if entries, err = l.asCases(entries); err != nil {
			return nil, fmt.Errorf("%s %w", path, err)
		}
	}
	records, err := l.records(path, entries, o.Blocks)
	if err != nil {
		return nil, err
	}
	source, err := newSource(records, o)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	source.cache, source.Warnings = c, append(l.warnings, source.Warnings...)
	source.LabelWarnings = l.labelWarnings
	source.Skipped = append([]Skipped{}, slices.Concat(l.lost, l.strays, source.Skipped)...)
	slices.SortStableFunc(source.Skipped, func(a, b Skipped) int { return cmp.Compare(a.Path, b.Path) })
	return source, nil
}

func (l *listing) checkClasses(o Options) error {
	var names []string
	for _, original := range l.originals {
		if original.classes != nil {
			names = append(names, original.classes...)
		} else if isNamedAsImage(original.name) {
			names = append(names, original.class)
		}
	}
	_, _, err := numberClasses(names, o)
	return err
}

// records gives each image its patient: the one that its place names, or else its file, or else its block.
func (l *listing) records(path string, entries []*entry, blocks int) (records []record, err error) {
	read, inFolder, named := 0, map[string]int{}, l.namePatients(entries)
	for i, o := range l.originals {
		e := entries[i]
		switch {
		case e.err != nil && o.classes != nil:
			return nil, fmt.Errorf("%s %w", path, e.err)
		case errors.Is(e.err, dicom.ErrNoImage) || e.err != nil && isNote(o.name):
			l.strays = append(l.strays, Skipped{o.path, e.err.Error()})
			continue
		case e.err != nil:
			l.lost = append(l.lost, Skipped{o.path, e.err.Error()})
			continue
		case len(records)+len(e.Frames) > maxImages:
			return nil, fmt.Errorf("%s %w", path, errTooManyImages)
		}
		shown := slices.IndexFunc(e.Frames, func(f frame) bool { return !f.Blank })
		if shown < 0 {
			l.strays = append(l.strays, Skipped{o.path, errBlank.Error()})
			continue
		}
		read++
		folder := filepath.Dir(o.name)
		for j := range e.Frames {
			r := record{o.tags, &e.Frames[j]}
			if o.classes != nil {
				r.name, r.class, folder = fmt.Sprintf("%s[%d]", o.name, j), o.classes[j], o.name
			} else if len(e.Frames) > 1 {
				r.name = fmt.Sprintf("%s[%d]", o.name, j+1)
			}
			// A line break keeps these apart from any real id, which has none.
			switch r.patient = cmp.Or(r.patient, named[patientKey(e.Patient)], patientKey(e.Patient)); {
			case r.patient != "":
			case blocks > 0:
				r.patient = fmt.Sprintf("%s\n%d", folder, inFolder[folder]/blocks)
				if o.classes != nil || j == len(e.Frames)-1 {
					inFolder[folder]++
				}
			case o.series != "":
				r.patient = "\n" + o.series + "/"
			case o.classes == nil && len(e.Frames) > 1:
				r.patient = fmt.Sprintf("\n%x", e.Frames[shown].Digest)
			}
			if r.Blank {
				l.strays = append(l.strays, Skipped{o.path + strings.TrimPrefix(r.name, o.name), errBlank.Error()})
				continue
			}
			records = append(records, r)
		}
	}
	return records, l.checkRead(path, read, entries)
}

// namePatients maps each DICOM PatientID to what the folders or the manifest call that patient, and warns if they disagree.
func (l *listing) namePatients(entries []*entry) map[string]string {
	named, firstFile, divided, example := map[string]string{}, map[string]string{}, map[string]bool{}, ""
	for i, o := range l.originals {
		switch id := patientKey(entries[i].Patient); {
		case id == "" || o.patient == "":
		case named[id] == "":
			named[id], firstFile[id] = o.patient, o.name
		case named[id] != o.patient:
			divided[id], example = true, cmp.Or(example, firstFile[id]+" and "+o.name)
		}
	}
	if example != "" {
		l.warnings = append(l.warnings, fmt.Sprintf("One PatientID under several patients: %s, as in %s. Unless an anonymiser reused the ids, "+
			"one person can be on two sides of the split; name no patients, so that PatientID counts.", english.Plural(len(divided), "id", ""), example))
	}
	return named
}

var errTooManyImages = fmt.Errorf("holds more than %d images, which is the limit; use a part of it", maxImages)

// patientKey is empty for what anonymisers and spreadsheets write in place of an id.
func patientKey(id string) string {
	if id = key(id); isBlank(id) || slices.Contains([]string{"anon", "anonymous", "anonymised", "anonymized", "unknown", "none"}, id) {
		return ""
	}
	return id
}

func isBlank(key string) bool {
	return slices.Contains([]string{"", "?", "na", "n/a", "#n/a", "nan", "null"}, key)
}

// A LossError is Open's when too many files cannot be used.
type LossError struct {
	Files []Skipped
	text  string
}

func (e *LossError) Error() string { return e.text }

// checkLosses stops when so many files are unreadable that the rest may not stand for the whole:
// more than half, or at least five and more than a tenth.
func checkLosses(path string, read int, lost []Skipped) error {
	if len(lost) > read || len(lost) >= 5 && 10*len(lost) > read+len(lost) {
		return &LossError{lost, fmt.Sprintf("%d of the %d files in %s cannot be used, such as %s (%s); mend them, or leave them out with --exclude. "+
			"'consilium data check' lists them all", len(lost), read+len(lost), path, lost[0].Path, lost[0].Reason)}
	}
	if read == 0 {
		return fmt.Errorf("%s holds no images; give it %s files, in a folder for each class or listed in a manifest", path, Formats)
	}
	return nil
}

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

func isNamedAsImage(name string) bool {
	return hasExtension(name, ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif")
}

func isNote(name string) bool {
	return hasExtension(name, ".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".xlsx", ".xlsm", ".docx", ".pdf", ".log")
}
