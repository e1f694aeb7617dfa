package data

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

func readFolder(ctx context.Context, root string, o Options) (*collection, error) {
	files, unlisted, err := Files(ctx, []string{root}, "")
	if err != nil {
		return nil, err
	}
	if len(files)+len(unlisted) == 0 {
		return nil, fmt.Errorf("%s holds no files; put each class's PNG or JPEG images in a folder of its own there", root)
	}
	records, strays, err := place(root, files)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 && len(strays) > 0 {
		return nil, fmt.Errorf("%s has files but no class folders; put each class's images in a folder named after it, "+
			"or name the folder that holds those folders", root)
	}
	if count := len(classNames(records)); count > maxClasses {
		return nil, fmt.Errorf("%s has %d class folders, and the limit is %d; check that its folders are classes, not patients", root, count, maxClasses)
	}
	c := &collection{size: cmp.Or(o.Size, folderSize)}
	if err := checkMemory(len(records), c.size, max(o.Channels, 1)); err != nil {
		return nil, fmt.Errorf("%s %w", root, err)
	}
	undecoded, err := c.decodeAll(ctx, root, records, o)
	if err != nil {
		return nil, err
	}
	unreadable := slices.Concat(unlisted, undecoded)
	if err := checkLosses(root, len(c.records), unreadable); err != nil {
		return nil, err
	}
	c.classes = classNames(c.records)
	c.skipped = slices.Concat(unreadable, strays)
	slices.SortFunc(c.skipped, func(a, b Skipped) int { return cmp.Compare(a.Path, b.Path) })
	return c, nil
}

// decodeAll reads the records' files on all cores, keeps those that hold an image and returns the rest.
func (c *collection) decodeAll(ctx context.Context, root string, records []record, o Options) ([]Skipped, error) {
	failures := make([]error, len(records))
	var held atomic.Int64
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(records) && running.Err() == nil; i++ {
		group.Go(func() error {
			img, err := ReadImage(filepath.Join(root, records[i].name))
			if failures[i] = err; err == nil {
				records[i].fill(img, c.size, o)
			}
			// Only decoding shows whether the images take three channels.
			if held.Add(int64(len(records[i].pixels))) > maxBytes {
				return fmt.Errorf("%s %w", root, checkMemory(len(records), c.size, 3))
			}
			return nil
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	var undecoded []Skipped
	for i, r := range records {
		if failures[i] != nil {
			undecoded = append(undecoded, Skipped{filepath.Join(root, r.name), failures[i].Error()})
		} else {
			c.records = append(c.records, r)
		}
	}
	return undecoded, nil
}

// checkLosses stops when so many files are unreadable that the rest may not stand for the whole:
// more than half, or at least five and more than a tenth. Notes kept beside the images do not count.
func checkLosses(root string, read int, unreadable []Skipped) error {
	lost := slices.DeleteFunc(slices.Clone(unreadable), func(s Skipped) bool { return isNote(s.Path) })
	if len(lost) > read || len(lost) >= 5 && 10*len(lost) > read+len(lost) {
		return fmt.Errorf("%d of the %d files in %s cannot be read, such as %s (%s); convert them to PNG or JPEG, or move them away",
			len(lost), read+len(lost), root, lost[0].Path, lost[0].Reason)
	}
	if read == 0 {
		return fmt.Errorf("%s holds no images; put each class's PNG or JPEG images in a folder of its own there", root)
	}
	return nil
}

func isNote(path string) bool {
	notes := []string{".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".xlsx", ".docx", ".pdf", ".log"}
	return slices.Contains(notes, strings.ToLower(filepath.Ext(path)))
}

func classNames(records []record) []string {
	seen := map[string]bool{}
	for _, r := range records {
		seen[r.class] = true
	}
	return slices.Sorted(maps.Keys(seen))
}
