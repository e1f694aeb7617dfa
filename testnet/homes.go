package testnet

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node"
	"consilium/node/charter"
	"consilium/node/task"
)

const (
	charterFile  = "charter.toml"
	dataDir      = "data"
	manifestFile = "manifest.csv"
)

// Init makes the joined homes of a federation under dir, each with its share of
// the images as files. They listen on 127.0.0.1, from basePort up. It overwrites
// nothing, and ignores the options' Compare, Out and Force.
func Init(ctx context.Context, dir string, basePort int, o Options) (_ *charter.Charter, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	s, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if highest := 1<<16 - s.Sites; basePort > highest {
		return nil, fmt.Errorf("%d sites cannot start at port %d; give a --base-port up to %d", s.Sites, basePort, highest)
	}
	entries := []string{charterFile}
	for i := range s.Sites {
		entries = append(entries, siteName(i))
	}
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, entry)); err == nil {
			return nil, fmt.Errorf("%s already holds %s, and was left alone; choose another --dir", dir, entry)
		}
	}
	out, err := newOutput(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; give --dir a folder that you may write to", errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, out.discard()) }()
	if o.Watcher.Ready != nil {
		o.Watcher.Ready(s.setup(findings))
	}
	var images node.Settings
	if task.Can[task.ImageReader](s.task()) {
		if images, err = s.writeShares(ctx, out.scratch); err != nil {
			return nil, err
		}
	}
	c, err := s.found(ctx, out.scratch, s.Settings, func(i int, site *node.Settings) {
		site.Data, site.Images = cmp.Or(site.Data, images.Data), images.Images
		site.Listen = []string{fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", basePort+i)}
	})
	if err != nil {
		return nil, err
	}
	if err := c.Write(out.path(charterFile)); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := os.Rename(out.path(entry), filepath.Join(dir, entry)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// writeShares puts each site's images in its home under dir, and returns the settings that read them.
func (s *simulation) writeShares(ctx context.Context, dir string) (node.Settings, error) {
	if s.source.All.Multilabel() {
		return s.writeFindingShares(ctx, dir)
	}
	images := node.Settings{Data: dataDir}
	for _, class := range s.classes {
		if strings.ContainsAny(class, `/\`) || strings.HasPrefix(class, ".") || !filepath.IsLocal(class) {
			return images, fmt.Errorf("the class %q cannot name a folder; rename it with --class-map", class)
		}
	}
	// A site carves a split that it lacks from its training images, and must then know their patients.
	byPatient := s.source.All.Patients() < s.source.All.Len() || s.Settings.Privacy.Unit == privacy.Patient
	if byPatient {
		images.Images.Layout = "class/patient"
	}
	for i, share := range s.shares {
		rows := [][]string{{"path", "label", "patient", "split", "report"}}
		for at, set := range []*data.Set{share.Train, share.Validation, share.Test} {
			part := []string{"train", "val", "test"}[at]
			if err := writeSet(ctx, filepath.Join(dir, siteName(i), dataDir, part), set, byPatient); err != nil {
				return images, fmt.Errorf("writing the images of %s: %w; check that the disk has room", siteName(i), err)
			}
			for j := range set.Len() {
				rows = append(rows, []string{filepath.ToSlash(filepath.Join(part, sharePath(set, j, byPatient))), s.classes[set.Label(j)], sharePatient(set, j), part, set.Report(j)})
			}
		}
		if task.Can[task.Drafter](s.task()) { // folders cannot hold reports
			images = node.Settings{Data: dataDir + "/" + manifestFile}
			if err := create(filepath.Join(dir, siteName(i), images.Data), func(w io.Writer) error { return csv.NewWriter(w).WriteAll(rows) }); err != nil {
				return images, err
			}
		}
	}
	return images, nil
}

// sharePatient is fit to name a folder, which an id need not be.
func sharePatient(set *data.Set, i int) string {
	return fmt.Sprintf("patient-%.6x", sha256.Sum256([]byte(cmp.Or(set.Patient(i), set.Name(i)))))
}

func sharePath(set *data.Set, i int, byPatient bool) string {
	folder := set.Classes()[set.Label(i)]
	if set.Multilabel() {
		folder = ""
	}
	if byPatient {
		folder = filepath.Join(folder, sharePatient(set, i))
	}
	if set.OfCases() {
		return filepath.Join(folder, fmt.Sprintf("%d-%06d", set.Label(i), i)) // a name in two classes would look like a class itself
	}
	return filepath.Join(folder, fmt.Sprintf("%06d.png", i))
}

func writeSet(ctx context.Context, dir string, set *data.Set, byPatient bool) error {
	for i := range set.Len() {
		path := filepath.Join(dir, sharePath(set, i, byPatient))
		if set.OfCases() {
			if err := writeCase(ctx, path, set.Case(i)); err != nil {
				return err
			}
			continue
		}
		picture, err := set.Picture(i)
		if err := cmp.Or(err, ctx.Err(), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
			return err
		}
		if err := writePNG(path, picture); err != nil {
			return err
		}
	}
	return nil
}
