package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/node/charter"
	"consilium/store"
)

const weightsPage = 4 << 20

const lacksWeights = "this site lacks the charter's pretrained weights; 'consilium run' gets them from a member that has them, " +
	"or put the file beside the charter and run 'consilium join' again"

func (h *home) weightsPath(hash string) string {
	return filepath.Join(h.dir, weightsDir, hash+".safetensors")
}

// missingWeights lists the hashes of the charter's pretrained files that the home lacks.
func (h *home) missingWeights() []string {
	return slices.DeleteFunc(h.founding.Pretrained(), func(hash string) bool {
		_, err := os.Stat(h.weightsPath(hash))
		return err == nil
	})
}

// LacksWeights reports whether a joined home has yet to get the charter's pretrained weights, without which it cannot start.
func LacksWeights(dir string) bool {
	h, err := readJoinedHome(dir)
	return err == nil && len(h.missingWeights()) > 0
}

// startingModel is the charter's model before the first round.
func (h *home) startingModel() (*model.Model, error) {
	if len(h.missingWeights()) > 0 {
		return nil, errors.New(lacksWeights)
	}
	var paths []string
	for _, hash := range h.founding.Pretrained() {
		path := h.weightsPath(hash)
		if found, err := charter.HashFile(path); found != hash {
			return nil, errors.Join(fmt.Errorf("%s is damaged; delete it, and 'consilium run' gets it again", path), err)
		}
		paths = append(paths, path)
	}
	return h.founding.Start(paths...)
}

// keepWeights puts in the home what fill writes, if it has the hash.
func (h *home) keepWeights(hash string, fill func(io.Writer) error) error {
	path := h.weightsPath(hash)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone already if all went well
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if found, err := charter.HashFile(file.Name()); found != hash {
		return errors.Join(errNothingNew, err)
	}
	return os.Rename(file.Name(), path)
}

// takeWeights copies those of the files that the charter names.
func (h *home) takeWeights(files []string) error {
	for _, path := range files {
		if len(h.missingWeights()) == 0 {
			break
		}
		hash, _ := charter.HashFile(path) // a file that cannot be read has no hash that counts
		if !slices.Contains(h.missingWeights(), hash) {
			continue
		}
		source, err := os.Open(path)
		if err != nil {
			return err
		}
		err = h.keepWeights(hash, func(w io.Writer) error { _, err := io.Copy(w, source); return err })
		if err := errors.Join(err, source.Close()); err != nil {
			return fmt.Errorf("copying %s into the home: %w; check that the disk has room", path, err)
		}
	}
	return nil
}

// weightsPage is a piece of one of the charter's pretrained files, and short at its end.
func (h *home) weightsPage(hash string, page uint64) []byte {
	if !slices.Contains(h.founding.Pretrained(), hash) || page > model.MaxFileBytes/weightsPage {
		return nil
	}
	file, err := os.Open(h.weightsPath(hash))
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // only read
	piece := make([]byte, weightsPage)
	n, _ := file.ReadAt(piece, int64(page)*weightsPage) // the asker checks the whole
	return piece[:n]
}

func (h *home) fetchWeights(ask asker, hash string) error {
	return h.keepWeights(hash, func(w io.Writer) error {
		for page := range uint64(model.MaxFileBytes/weightsPage + 1) {
			piece, err := ask(question{Weights: hash, Page: page})
			if err != nil || len(piece) > weightsPage {
				return errors.Join(err, errNothingNew)
			}
			if _, err := w.Write(piece); err != nil || len(piece) < weightsPage {
				return err
			}
		}
		return nil
	})
}

// begin stores the first state. A site that lacks the weights for it has a head that names none.
func (s *site) begin(joining bool) error {
	_, encoded, err := s.store.Head()
	if err != nil {
		return err
	}
	// A head that cannot be decoded is reported by whoever needs it.
	if head, err := aggregate.DecodeHead(encoded); encoded != nil && (err != nil || begun(head)) {
		return nil //nolint:nilerr // as above
	}
	change := store.Change{Step: &store.Step{Head: aggregate.NewHead(s.federation, aggregate.Hash{}).Encode(), Complete: joining}}
	if len(s.missingWeights()) == 0 {
		initial, err := s.startingModel()
		if err != nil {
			return err
		}
		state, hash := aggregate.State{Weights: initial.State()}.Encode()
		change.Checkpoint, change.Step.Head = &store.Checkpoint{Hash: hash, State: state}, aggregate.NewHead(s.federation, hash).Encode()
	}
	return s.store.Commit(change)
}

func begun(head aggregate.Head) bool { return head.State != aggregate.Hash{} }

// awaitPretrained asks the members for the weights until it has them, unless the site has begun.
func (s *site) awaitPretrained(ctx context.Context) (err error) {
	head, rules, err := s.position()
	if err != nil || begun(head) {
		return err
	}
	admitted := s.admitted(head, peersOf(rules))
	network, err := s.openNetwork(admitted, s.settings.Listen)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, network.Close()) }()
	for _, key := range admitted {
		if key != s.self.SigningKey {
			_ = network.Dial(key[:], s.addresses(key)) // a contact with a bad address stays unlinked
		}
	}
	for len(s.missingWeights()) > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(errandPause):
		}
		var unwritable *os.PathError
		for _, hash := range s.missingWeights() {
			s.askAround(ctx, network, admitted, func(ask asker) (store.Change, error) {
				err := s.fetchWeights(ask, hash)
				_ = errors.As(err, &unwritable)
				return store.Change{}, err
			})
		}
		if unwritable != nil {
			return fmt.Errorf("keeping the pretrained weights: %w; check that the disk has room", unwritable)
		}
	}
	return s.begin(false)
}

func peersOf(rules *charter.Charter) (peers []aggregate.Peer) {
	for _, m := range rules.Keyring() {
		peers = append(peers, aggregate.Peer{Member: m})
	}
	return peers
}
