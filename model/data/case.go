package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/nifti"
	"consilium/model/data/internal/volume"
)

// A Case is the files that have one label: a DICOM series, a file of several frames, a NIfTI volume or a folder of pictures.
type Case struct {
	// Name is its folder if it has that to itself, and otherwise its first file.
	Name  string
	scans []scanFiles
	fault error // that is known before it is decoded
	// suspect is a damaged file that only its folder puts in the case.
	suspect string
}

type format int

const (
	pictureFormat format = iota
	dicomFormat
	niftiFormat
)

// A member is a file, with what its header says of the case that it belongs to.
type member struct {
	original
	dicom.Summary
	format format
	err    error // why it belongs to none
}

func readMembers(ctx context.Context, originals []original) ([]*member, error) {
	members := make([]*member, len(originals))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(members) && ctx.Err() == nil; i++ {
		m := &member{original: originals[i]}
		members[i] = m
		group.Go(func() error { m.err = withFile(m.path, m.readHeader); return nil })
	}
	return members, cmp.Or(group.Wait(), ctx.Err())
}

func (m *member) readHeader(file *io.SectionReader) (err error) {
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0) // a short file has a short head
	switch head = head[:n]; {
	case dicom.Sniff(head) || hasExtension(m.name, ".dcm"):
		m.format = dicomFormat
		m.Summary, err = dicom.Summarise(file)
	case nifti.Sniff(head) || isNamedAsNIfTI(m.name):
		m.format = niftiFormat
	case !isNamedAsImage(m.name): // one that is, and is damaged, must spoil its case
		_, _, err = openRaster(file, head, dicom.Display{})
	}
	return err
}

func (c Case) members() (all []*member) {
	for _, s := range c.scans {
		all = append(all, s...)
	}
	return all
}

var (
	errTooManySlices = fmt.Errorf("its case is past the limit of %d slices or patches; use a part of it", volume.MaxSlices)
	errStopped       = errors.New("no more slices are wanted")
)

// Slices gives use each slice that is not blank, in any order, and one at a time. What is wrong with the case is a
// *FileError. Of the options, it uses the window.
func (c Case) Slices(ctx context.Context, o Options, use func(Slice)) error {
	shown := false
	err := c.decode(ctx, o, func(s Slice) error {
		if !s.blank {
			shown = true
			use(s)
		}
		return nil
	})
	if err == nil && !shown {
		err = blame(c.scans[0][0].path, errBlank)
	}
	return cmp.Or(ctx.Err(), err)
}

// decode gives blank slices too. It numbers each scan's on from the one before.
func (c Case) decode(ctx context.Context, o Options, use func(Slice) error) error {
	display, err := parseWindow(o.Window)
	if err := cmp.Or(err, c.fault); err != nil {
		return err
	}
	declared, first := 0, c.scans[0][0].path
	for _, m := range c.members() {
		declared += max(1, m.Frames)
	}
	if declared > volume.MaxSlices {
		return blame(first, errTooManySlices)
	}
	before, count := 0, 0
	reader := scanReader{ctx, display, func(s Slice) error {
		if count++; count > volume.MaxSlices {
			return errTooManySlices
		}
		s.Number += before
		return cmp.Or(use(s), ctx.Err())
	}}
	reader.display.Range = reader.sharedRange(c.members())
	for _, s := range c.scans {
		if err := reader.read(s); err != nil {
			return blame(first, err)
		}
		before = count
	}
	return nil
}
