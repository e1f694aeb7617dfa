package data

import (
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
	maxBytes   = 8 << 30 // of pixels in memory

	folderSize = 64 // the default side for folders
	minSize    = 28 // the smallest default side for an .npz
)

// Options says how Open prepares images. The zero value suits training.
type Options struct {
	// Size is the side that images are brought to. Zero means an .npz's own side, raised to 28,
	// and 64 for folders.
	Size int
	// Channels is 1 or 3. Zero means 1 if every image is grey, and otherwise 3.
	Channels int
	// Classes, if not nil, are a trained model's classes. Labels then go by name, a name that is
	// not listed is an error, and the data may hold one class alone.
	Classes []string
	// Seed keys the hash that makes the splits which the data does not name.
	Seed uint64
}

// A Source is a data set with its splits. All four sets have the same classes and share pixels.
type Source struct {
	Train, Validation, Test *Set
	All                     *Set
	// NamedTest is true if the data itself says which images are for testing.
	NamedTest bool
	Skipped   []Skipped
}

// Skipped is a file or folder that was passed over, and why.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Open reads a MedMNIST .npz, or a folder of class folders of PNG and JPEG files, which may lie
// under train, val and test.
func Open(ctx context.Context, path string, o Options) (*Source, error) {
	if o.Size < 0 || o.Size > maxSize {
		return nil, fmt.Errorf("an image side of %d pixels is out of range; choose one up to %d", o.Size, maxSize)
	}
	if o.Channels != 0 && o.Channels != 1 && o.Channels != 3 {
		return nil, fmt.Errorf("images cannot have %d channels; choose 1 or 3", o.Channels)
	}
	const accepted = "name a folder of class folders or a MedMNIST .npz"
	info, err := os.Stat(path)
	var found *collection
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist; %s", path, accepted)
	case err != nil:
		return nil, fmt.Errorf("%s cannot be opened (%s); check the path and its permissions", path, cause(err))
	case info.IsDir():
		found, err = readFolder(ctx, path, o)
	case extension == ".csv" || extension == ".tsv":
		return nil, fmt.Errorf("%s is a manifest, which this version does not read; %s", path, accepted)
	case extension == ".zip":
		return nil, fmt.Errorf("%s is an archive; unpack it and name the folder", path)
	case extension == ".npz" && info.Mode().IsRegular():
		found, err = readNPZFile(ctx, path, info.Size(), o)
	default:
		return nil, fmt.Errorf("%s is neither a folder nor an .npz file; %s", path, accepted)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return found.source(path, o)
}

// checkMemory refuses a data set whose resized pixels would pass the limits.
func checkMemory(images, size, channels int) error {
	if images > maxImages {
		return fmt.Errorf("holds more than %d images, which is the limit; use a part of it", maxImages)
	}
	if need := int64(images) * int64(size*size*channels); need > maxBytes {
		return fmt.Errorf("needs %.1f GiB of memory at %d pixels a side, and the limit is %d GiB; use a smaller model.size or fewer images",
			float64(need)/(1<<30), size, maxBytes>>30)
	}
	return nil
}

// cause returns err's text without the operation and path that package os puts before it.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}
