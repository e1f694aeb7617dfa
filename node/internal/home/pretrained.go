package home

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

// WeightsPageBytes is how much of a file of weights travels at once.
const WeightsPageBytes = 4 << 20

// LacksWeightsText tells an admin how to get the pretrained weights.
const LacksWeightsText = "this site has no sound copy of the charter's pretrained weights; put the file beside the charter and run 'consilium join' again. " +
	"A site that has no model yet also gets it from a member, by 'consilium run'"

// Why a site has no pretrained weights: it lacks them, or was sent others.
var (
	ErrNoStart      = errors.New(LacksWeightsText)
	ErrOtherWeights = errors.New("its copy of the weights is damaged")
)

// weightsEntry is a pretrained file's name within a home or a backup.
func weightsEntry(hash string) string { return weightsDir + "/" + hash + ".safetensors" }

func (h *Home) weightsPath(hash string) string { return filepath.Join(h.Dir, weightsEntry(hash)) }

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

// MissingWeights lists the hashes of the charter's pretrained files that the home lacks, or holds damaged.
func (h *Home) MissingWeights() []string {
	return slices.DeleteFunc(h.Founding.Pretrained(), func(hash string) bool {
		found, _ := charter.HashFile(h.weightsPath(hash)) // a file that cannot be read has no hash that counts
		return found == hash
	})
}

// pretrainedFiles lists the paths of the charter's pretrained files, if the home has them all.
func (h *Home) pretrainedFiles() (paths []string, err error) {
	if len(h.MissingWeights()) > 0 {
		return nil, ErrNoStart
	}
	for _, hash := range h.Founding.Pretrained() {
		paths = append(paths, h.weightsPath(hash))
	}
	return paths, nil
}

// StartingModel is the charter's model before the first round.
func (h *Home) StartingModel() (task.Model, error) {
	files, err := h.pretrainedFiles()
	if err != nil {
		return nil, err
	}
	return tasks.For(h.Founding).Start(files...)
}

// keepWeights puts in the home what fill writes, if it has the hash.
func (h *Home) keepWeights(hash string, fill func(io.Writer) error) error {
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
		return cmp.Or(err, ErrOtherWeights)
	}
	return os.Rename(file.Name(), path)
}

// takeWeights copies those of the files that the charter names.
func (h *Home) takeWeights(files []string) error {
	missing := h.MissingWeights()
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

// WeightsPage is a piece of one of a charter's pretrained files, and short at its end.
func (h *Home) WeightsPage(c *charter.Charter, hash string, page uint64) []byte {
	if !slices.Contains(c.Pretrained(), hash) || page > model.MaxFileBytes/WeightsPageBytes {
		return nil
	}
	file, err := os.Open(h.weightsPath(hash))
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // only read
	piece := make([]byte, WeightsPageBytes)
	n, _ := file.ReadAt(piece, int64(page)*WeightsPageBytes) // the asker checks the whole
	return piece[:n]
}

// FetchWeights keeps the file with a hash, from a member that gives it page by page.
func (h *Home) FetchWeights(hash string, ask func(page uint64) ([]byte, error)) error {
	return h.keepWeights(hash, func(w io.Writer) error {
		for page := range uint64(model.MaxFileBytes/WeightsPageBytes + 1) {
			piece, err := ask(page)
			if err != nil || len(piece) > WeightsPageBytes || len(piece) == 0 && page == 0 {
				return cmp.Or(err, errors.New("the member does not have the weights"))
			}
			if _, err := w.Write(piece); err != nil || len(piece) < WeightsPageBytes {
				return err
			}
		}
		return nil
	})
}
