package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	maxSize    = 1024     // the side that images are brought to
	maxPixels  = 64 << 20 // in one image as it is stored
	maxSide    = 1 << 15  // of one image as it is stored
	maxImages  = 2_000_000
	maxClasses = 256
	maxDepth   = 64 // of folders

	folderSize = 64 // the default side for folders and manifests
	minSize    = 28 // the smallest default side for an .npz
)

// Options says how images are found and prepared. The zero value suits training.
type Options struct {
	// Size is the side that images are brought to. Zero means an .npz's own side, raised to 28,
	// and otherwise 64.
	Size int
	// SizeStep, if set, is what such a default is rounded up to a multiple of.
	SizeStep int
	// Channels is 1 or 3. Zero means 1 if every image is grey, and otherwise 3.
	Channels int
	// Unit is what has one label: ImageUnit, or CaseUnit. Empty is ImageUnit.
	Unit string
	// Window is the grey levels shown of a deep image: one of Windows. Empty is DefaultWindow.
	Window string
	// CLAHE is the clip limit of local contrast equalisation. Zero is off.
	CLAHE float64
	// Classes, if not nil, are a model's classes. Labels then go by name, and a name that is not
	// listed is an error.
	Classes []string
	// Multilabel reads the labels as findings, of which an image may have any. Those that Classes does not list are then ignored.
	Multilabel bool
	// Private reads each row alone, so that one patient changes no other's labels. Data that would need a guess from all rows is refused.
	Private bool
	// Seed keys the hash that makes the splits which the data does not name.
	Seed    uint64
	HeldOut HeldOut
	// Cache is a folder in which decoded images are kept for the next Open. With none, they lie
	// in the system's temporary folder until Close.
	Cache string
	// SiteColumn names a column of a manifest for Set.Site to give.
	SiteColumn string
	// GroupColumn is in its place a column whose cells may be empty.
	GroupColumn string
	Arrangement

	unlabelled bool // only a manifest's files and cases are wanted
}

// Check finds the mistakes in the options that need no look at the disk.
func (o Options) Check() error {
	switch {
	case o.Size < 0 || o.Size > maxSize:
		return fmt.Errorf("an image side of %d pixels is out of range; choose one up to %d", o.Size, maxSize)
	case o.Channels != 0 && o.Channels != 1 && o.Channels != 3:
		return fmt.Errorf("images cannot have %d channels; choose 1 or 3", o.Channels)
	case o.Unit != "" && o.Unit != ImageUnit && o.Unit != CaseUnit:
		return fmt.Errorf("there is no unit %q; choose %s or %s", o.Unit, ImageUnit, CaseUnit)
	case o.CaseColumn != "" && o.Unit != CaseUnit:
		return errors.New("--case-column groups images into cases, and this model takes single images; add --set data.unit=case, or leave the column out")
	case !(o.CLAHE >= 0 && o.CLAHE <= MaxCLAHE):
		return fmt.Errorf("a CLAHE limit of %g is out of range; choose one up to %d, or 0 for none", o.CLAHE, MaxCLAHE)
	}
	_, err := parseWindow(o.Window)
	return cmp.Or(err, o.Arrangement.Check())
}

// Skipped is a file or folder that was passed over, and why.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Open reads a folder of class folders, a manifest or a MedMNIST .npz. The caller closes the source.
func Open(ctx context.Context, path string, o Options) (*Source, error) {
	find, err := listerFor(path)
	if err := cmp.Or(o.Check(), err); err != nil {
		return nil, nameless{err}
	}
	if o.LabelSeparator != "" && !o.Multilabel {
		return nil, nameless{errors.New("a label separator parts several findings, and the task is classify; leave out --label-separator (in site.toml: label_separator), or set task=multilabel")}
	}
	var source *Source
	found, err := find(ctx, path, o)
	if err == nil {
		defer found.close()
		source, err = found.read(ctx, path, o)
	}
	if err != nil && ctx.Err() != nil {
		return nil, nameless{ctx.Err()}
	}
	return source, err
}

func listerFor(path string) (func(context.Context, string, Options) (*listing, error), error) {
	const accepted = "name a folder of class folders, a CSV or .xlsx manifest, or a MedMNIST .npz"
	info, err := os.Stat(path)
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist; %s", path, accepted)
	case err != nil:
		return nil, fmt.Errorf("%s cannot be opened (%s); check the path and its permissions", path, cause(err))
	case info.IsDir():
		return listFolder, nil
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a pipe or a device; %s", path, accepted)
	case extension == ".csv" || extension == ".tsv" || extension == ".txt" || extension == ".tab" || isWorkbook(path):
		return listManifest, nil
	case extension == ".npz":
		return listArchive, nil
	case extension == ".xls" || extension == ".xlsb" || extension == ".ods" || extension == ".numbers":
		return nil, fmt.Errorf("%s is a kind of workbook that cannot be read; save it as .xlsx or CSV and name that", path)
	case extension == ".zip":
		return nil, fmt.Errorf("%s is an archive; unpack it and name the folder", path)
	default:
		return nil, fmt.Errorf("%s is no folder, manifest or .npz; %s", path, accepted)
	}
}

// cause returns err's text without the operation and path that package os puts before it.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}
