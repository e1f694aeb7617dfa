package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/shirou/gopsutil/v4/disk"
	"golang.org/x/sync/errgroup"
)

const (
	// cacheFormat must rise with any change to the index, or to the pixels that a file gives.
	cacheFormat = 2
	// perSegment originals share a file. A first reading that is interrupted keeps the finished ones.
	perSegment = 2048
	// spareBytes are left free on the cache's disk, where a node's store lies too.
	spareBytes  = 64 << 20
	sampleBytes = 4 << 10
	// framesAhead is how many frames of one file are written between looks at the free space.
	framesAhead = 64
)

// A cache holds decoded and resized images on disk.
type cache struct {
	options  Options
	dir      string
	lock     *flock.Flock // nil for a temporary cache
	segments []*segment
}

func (c *cache) recipe() string {
	return fmt.Sprintf("%d %d %d %s", cacheFormat, c.options.Size, c.options.Channels, cmp.Or(c.options.Window, DefaultWindow))
}

func (c *cache) unwritable(err error) error {
	next := "free some space there, or set TMPDIR to a folder with more"
	if c.lock != nil {
		next = "free some space there, and check its permissions"
	}
	return nameless{fmt.Errorf("the decoded images cannot be kept in %s (%s); %s, or use a smaller model.size", c.dir, cause(err), next)}
}

// openCache waits for any other process that is filling the same folder.
func openCache(ctx context.Context, o Options) (*cache, error) {
	if o.Cache == "" {
		return &cache{options: o, dir: os.TempDir()}, nil
	}
	c := &cache{options: o, dir: o.Cache, lock: flock.New(filepath.Join(o.Cache, "lock"))}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, c.unwritable(err)
	}
	if _, err := c.lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, c.unwritable(err)
	}
	files, _ := os.ReadDir(c.dir) // what is not listed is decoded again
	for _, file := range files {
		if path := filepath.Join(c.dir, file.Name()); filepath.Ext(path) != segmentSuffix {
			continue
		} else if s := openSegment(path, c.recipe()); s != nil {
			c.segments = append(c.segments, s)
		} else {
			_ = os.Remove(path) // the next Open tries again
		}
	}
	return c, nil
}

func (c *cache) unlock() {
	if c.lock != nil {
		_ = c.lock.Close() // the lock ends with the process at the latest
	}
}

func (c *cache) close() (err error) {
	for _, s := range c.segments {
		if c.lock == nil {
			err = errors.Join(err, s.remove())
		} else {
			err = errors.Join(err, s.file.Close())
		}
	}
	c.segments = nil
	return err
}

// fill returns an entry for each original, and leaves in the cache no image of any other.
func (c *cache) fill(ctx context.Context, originals []original) ([]*entry, error) {
	known := map[stamp]*entry{}
	for _, s := range c.segments {
		for _, e := range s.entries {
			known[e.Stamp] = e
		}
	}
	entries, wanted := make([]*entry, len(originals)), map[*entry]bool{}
	for i, o := range originals {
		fresh := o.stamped()
		entries[i] = cmp.Or(known[fresh.Stamp], fresh)
		wanted[entries[i]] = true
	}
	// A segment is written again if it holds a deleted image, or is one of many that small reloads left.
	retiring, small := map[*segment]bool{}, 0
	for _, s := range c.segments {
		if len(s.entries) < perSegment/4 {
			small++
		}
	}
	for _, s := range c.segments {
		retiring[s] = small > 16 && len(s.entries) < perSegment/4 || slices.ContainsFunc(s.entries, func(e *entry) bool { return !wanted[e] })
	}
	var due []int
	images := 0
	for i, e := range entries {
		if e.err == nil && (e.Frames == nil || retiring[e.Frames[0].segment]) {
			due, images = append(due, i), images+max(1, len(originals[i].classes))
		}
	}
	if err := c.checkRoom(images); err != nil {
		return nil, c.unwritable(err)
	}
	for batch := range slices.Chunk(due, perSegment) {
		if err := c.write(ctx, originals, entries, batch); err != nil {
			return nil, err
		}
	}
	var err error
	c.segments = slices.DeleteFunc(c.segments, func(s *segment) bool {
		gone := retiring[s] || len(s.entries) == 0
		if gone {
			err = errors.Join(err, s.remove())
		}
		return gone
	})
	return entries, err
}

func (o original) stamped() *entry {
	if o.of != nil {
		return o.of.stamped()
	}
	file, err := os.Open(o.path)
	if err != nil {
		return &entry{err: errors.New(cause(err))}
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return &entry{err: errors.New(cause(err))}
	}
	// The name and not the path, so that a moved data set, or another way to write its path, keeps its cache.
	s := stamp{Name: o.name, Size: info.Size(), Modified: info.ModTime().UnixNano()}
	var sample [sampleBytes]byte
	for _, at := range []int64{0, s.Size / 2} {
		n, _ := file.ReadAt(sample[:], at) // decoding reports a file that cannot be read
		s.Sample = crc32.Update(s.Sample, crc32.IEEETable, sample[:n])
	}
	return &entry{Stamp: s}
}

func (c *cache) checkRoom(images int) error {
	need := uint64(images) * uint64(c.options.Size*c.options.Size*max(1, c.options.Channels))
	if usage, err := disk.Usage(c.dir); err == nil && images > 0 && usage.Free < need+spareBytes {
		return fmt.Errorf("they need up to %s, and %s are free", humanize.Bytes(need+spareBytes), humanize.Bytes(usage.Free))
	}
	return nil
}

// write puts a batch of originals in a new segment, on all cores.
func (c *cache) write(ctx context.Context, originals []original, entries []*entry, batch []int) error {
	file, err := os.CreateTemp(c.dir, "consilium-*"+segmentSuffix)
	if err != nil {
		return c.unwritable(err)
	}
	if c.lock == nil {
		_ = os.Remove(file.Name()) // so that a kill leaves no patient's image behind; Windows refuses, and Close tries again
	}
	s := &segment{file: file}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, i := range batch {
		group.Go(func() (err error) {
			entries[i], err = c.store(running, s, originals[i], entries[i])
			return err
		})
	}
	if err = group.Wait(); err == nil {
		for _, i := range batch {
			if entries[i].err == nil {
				s.entries = append(s.entries, entries[i])
			}
		}
		if c.lock != nil {
			err = s.seal(c.recipe())
		}
	}
	if err != nil {
		return nameless{errors.Join(c.unwritable(err), s.remove())}
	}
	c.segments = append(c.segments, s)
	return nil
}

// store copies an original's images from a retiring segment, or else decodes them. What is wrong
// with the original comes back in the entry; an error is the cache's own.
func (c *cache) store(ctx context.Context, s *segment, o original, old *entry) (*entry, error) {
	e := &entry{Stamp: old.Stamp, Patient: old.Patient, Traits: old.Traits}
	add := func(f frame, p pixels) error {
		f.traits = &e.Traits
		f, err := s.add(f, p)
		e.Frames = append(e.Frames, f)
		return cmp.Or(err, ctx.Err())
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, f := range old.Frames {
		p, err := f.read(nil)
		if err != nil {
			break
		}
		if err := add(f, p); err != nil || len(e.Frames) == len(old.Frames) {
			return e, err
		}
	}
	frames := o.frames
	if e.Frames = nil; frames == nil {
		frames = decodeFile(ctx, o.path, c.options)
	}
	var numbers []int
	for decoded, err := range frames {
		if err != nil {
			return &entry{err: err}, ctx.Err() // or else it is the original's fault
		}
		if decoded.Number%framesAhead == 1 { // fill counted this file as one image
			if err := c.checkRoom(framesAhead); err != nil {
				return nil, err
			}
		}
		e.Patient, e.Traits = decoded.patient, e.Traits.with(decoded.traits)
		if err := add(newFrame(decoded, c.options)); err != nil {
			return nil, err
		}
		numbers = append(numbers, decoded.Number)
	}
	if o.of != nil { // a volume is read in the order in which it is stored
		e.Frames = inOrder(e.Frames, numbers)
	}
	return e, nil
}
