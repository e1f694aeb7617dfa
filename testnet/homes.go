package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"consilium/model/data"
	"consilium/node"
	"consilium/node/charter"
)

const (
	charterFile = "charter.toml"
	dataDir     = "data"
)

// Init makes the joined homes of a federation under dir, each with its share of
// the images as files. They listen on 127.0.0.1, from basePort up. It overwrites
// nothing, and ignores the options' Compare, Out and Force.
func Init(ctx context.Context, dir string, basePort int, o Options) (_ *charter.Charter, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	entries := []string{charterFile}
	for i := range o.Sites {
		entries = append(entries, siteName(i))
	}
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(dir, entry)); err == nil {
			return nil, fmt.Errorf("%s already holds %s, and was left alone; choose another --dir", dir, entry)
		}
	}
	s, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	out, err := newOutput(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; give --dir a folder that you may write to", errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, out.discard()) }()
	if o.Watcher.Ready != nil {
		o.Watcher.Ready(s.setup())
	}
	for i, share := range s.shares {
		for part, set := range map[string]*data.Set{"train": share.train, "val": share.validation, "test": share.test} {
			if err := writeSet(ctx, filepath.Join(out.path(siteName(i)), dataDir, part), set); err != nil {
				return nil, fmt.Errorf("writing the images of %s: %w; check that the disk has room", siteName(i), err)
			}
		}
	}
	c, err := found(ctx, out.scratch, s.Settings, s.source.Train.Classes(), o.Sites, func(i int) node.Settings {
		return node.Settings{Data: dataDir, Listen: []string{fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", basePort+i)}}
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

func writeSet(ctx context.Context, dir string, set *data.Set) error {
	classes := set.Classes()
	for i := range set.Len() {
		folder := filepath.Join(dir, classes[set.Label(i)])
		if err := cmp.Or(ctx.Err(), os.MkdirAll(folder, 0o700)); err != nil {
			return err
		}
		if err := writePNG(filepath.Join(folder, fmt.Sprintf("%06d.png", i)), picture(set, i)); err != nil {
			return err
		}
	}
	return nil
}
