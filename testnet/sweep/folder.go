package sweep

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"consilium/testnet"
)

const (
	planFile     = "sweep.json"
	lockFile     = ".sweep.lock"
	summaryTable = "summary.csv"
	runsTable    = "runs.csv"
	runsDir      = "runs"
	plotsDir     = "plots"

	// runFormat is the version of result.json that the scores are read from.
	runFormat = 1
)

// resultEntries is all that a sweep puts in its folder after the plan.
var resultEntries = []string{runsDir, plotsDir, summaryTable, runsTable}

// A folder is a sweep's --out, locked against a second sweep.
type folder struct {
	dir  string
	lock *flock.Flock
}

func openFolder(dir string, p plan, force bool) (*folder, error) {
	f := &folder{dir, flock.New(filepath.Join(dir, lockFile))}
	// A first look, so that a folder which is refused does not even gain a lock file.
	if _, err := f.holds(p, force); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, unwritable(err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, unwritable(err)
	} else if !locked {
		return nil, fmt.Errorf("another sweep is running in %s; wait for it, or choose another --out", dir)
	}
	resume, err := f.holds(p, force)
	if err == nil && !resume {
		err = f.start(p)
	}
	if err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	return f, nil
}

// holds reports whether the folder has this plan's runs to carry on from. It refuses one in which
// a fresh start would lose anything; force lifts that for a sweep, never for a user's own files.
func (f *folder) holds(p plan, force bool) (bool, error) {
	if info, err := os.Stat(f.dir); err == nil && !info.IsDir() {
		return false, fmt.Errorf("%s is a file; give --out a folder", f.dir)
	}
	var earlier plan
	file, _ := os.ReadFile(f.path(planFile))
	err := json.Unmarshal(file, &earlier)
	if earlier.Format > planFormat {
		return false, newer(f.path(planFile))
	}
	if err != nil || earlier.Format != planFormat || earlier.Points == nil {
		for _, entry := range append([]string{planFile}, resultEntries...) {
			if _, err := os.Lstat(f.path(entry)); err == nil {
				return false, fmt.Errorf("%s already holds %s, and no readable plan of a sweep; choose another --out, or move it away", f.dir, entry)
			}
		}
		return false, nil
	}
	// A sweep that finished no run has nothing to lose, and was likely a slip.
	if _, err := os.Lstat(f.path(runsDir)); force || errors.Is(err, fs.ErrNotExist) && !f.hasTables() {
		return false, nil
	}
	if difference := p.difference(earlier); difference != "" {
		return false, fmt.Errorf("%s holds a different sweep: %s; repeat its command, choose another --out, or add --force to discard it", f.dir, difference)
	}
	return true, nil
}

func (f *folder) hasTables() bool {
	_, err := os.Lstat(f.path(summaryTable))
	return err == nil
}

// start writes the plan last, so that no earlier run can ever pass for one of its own.
func (f *folder) start(p plan) error {
	for _, entry := range resultEntries {
		if err := os.RemoveAll(f.path(entry)); err != nil {
			return unwritable(err)
		}
	}
	return f.writeJSON(planFile, p)
}

func (f *folder) path(entry string) string { return filepath.Join(f.dir, entry) }

func runFile(j job) string {
	return filepath.Join(runsDir, fmt.Sprintf("point-%d-seed-%d.json", j.number, j.seed))
}

// readRun is nil for a run that has not finished.
func (f *folder) readRun(j job) (result *testnet.Result, err error) {
	path := f.path(runFile(j))
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	result = new(testnet.Result)
	if err == nil {
		err = json.Unmarshal(file, result)
	}
	switch {
	case result.Format > runFormat:
		return nil, newer(path)
	case err != nil || result.Format != runFormat || len(result.Sites) == 0 || result.Setup.Seed != j.seed:
		return nil, fmt.Errorf("%s cannot be read as this run's result; delete it to do the run again", path)
	}
	return result, nil
}

func (f *folder) writeRun(j job, result *testnet.Result) error {
	return f.writeJSON(runFile(j), result)
}

// publish writes the tables and the plots of the runs so far.
func (f *folder) publish(points []*point) error {
	summary := summarise(points)
	err := errors.Join(f.write(summaryTable, summaryCSV(summary)), f.write(runsTable, runsCSV(summary, points)))
	for name, svg := range plots(summary) {
		if err == nil {
			err = f.write(filepath.Join(plotsDir, name+".svg"), svg)
		}
	}
	return err
}

func (f *folder) writeJSON(entry string, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return f.write(entry, append(encoded, '\n'))
}

func (f *folder) write(entry string, contents []byte) error {
	err := os.MkdirAll(filepath.Dir(f.path(entry)), 0o777)
	if err == nil {
		err = maybe.WriteFile(f.path(entry), contents, 0o666)
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}

func unwritable(err error) error {
	return fmt.Errorf("cannot write the sweep: %w; --out must be a folder that has room and that you may write to", err)
}

func newer(path string) error {
	return fmt.Errorf("%s is from a newer Consilium; upgrade, or choose another --out", path)
}
