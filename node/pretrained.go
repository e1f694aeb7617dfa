package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

const weightsPage = 4 << 20

const lacksWeights = "this site has no sound copy of the charter's pretrained weights; put the file beside the charter and run 'consilium join' again. " +
	"A site that has no model yet also gets it from a member, by 'consilium run'"

var (
	errNoStart      = errors.New(lacksWeights)
	errOtherWeights = errors.New("its copy of the weights is damaged")
)

// weightsEntry is a pretrained file's name within a home or a backup.
func weightsEntry(hash string) string { return weightsDir + "/" + hash + ".safetensors" }

func (h *home) weightsPath(hash string) string { return h.path(weightsEntry(hash)) }

func copyOf(files fs.FS, name string) func(io.Writer) error {
	return func(w io.Writer) error {
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, io.LimitReader(file, model.MaxFileBytes))
		return errors.Join(err, file.Close())
	}
}

// missingWeights lists the hashes of the charter's pretrained files that the home lacks, or holds damaged.
func (h *home) missingWeights() []string {
	return slices.DeleteFunc(h.founding.Pretrained(), func(hash string) bool {
		found, _ := charter.HashFile(h.weightsPath(hash)) // a file that cannot be read has no hash that counts
		return found == hash
	})
}

// LacksWeights reports whether a joined home has yet to get the charter's pretrained weights, without which it cannot start.
func LacksWeights(dir string) bool {
	h, err := readJoinedHome(dir)
	return err == nil && len(h.missingWeights()) > 0
}

// pretrainedFiles lists the paths of the charter's pretrained files, if the home has them all.
func (h *home) pretrainedFiles() (paths []string, err error) {
	if len(h.missingWeights()) > 0 {
		return nil, errNoStart
	}
	for _, hash := range h.founding.Pretrained() {
		paths = append(paths, h.weightsPath(hash))
	}
	return paths, nil
}

// startingModel is the charter's model before the first round.
func (h *home) startingModel() (task.Model, error) {
	files, err := h.pretrainedFiles()
	if err != nil {
		return nil, err
	}
	return tasks.For(h.founding).Start(files...)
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
		return cmp.Or(err, errOtherWeights)
	}
	return os.Rename(file.Name(), path)
}

// takeWeights copies those of the files that the charter names.
func (h *home) takeWeights(files []string) error {
	missing := h.missingWeights()
	if len(missing) == 0 {
		return nil
	}
	for _, path := range files {
		hash, _ := charter.HashFile(path)
		if !slices.Contains(missing, hash) {
			continue
		}
		if err := h.keepWeights(hash, copyOf(os.DirFS(filepath.Dir(path)), filepath.Base(path))); err != nil {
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
			if err != nil || len(piece) > weightsPage || len(piece) == 0 && page == 0 {
				return errors.Join(err, errNothingNew)
			}
			if _, err := w.Write(piece); err != nil || len(piece) < weightsPage {
				return err
			}
		}
		return nil
	})
}
