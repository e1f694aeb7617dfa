package testnet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	modelFile   = "model.safetensors"
	resultFile  = "result.json"
	reportFile  = "report.html"
	heatmapsDir = "heatmaps"
	sitesDir    = "sites"
)

// runEntries is all that a run puts in its folder.
var runEntries = []string{resultFile, modelFile, reportFile, heatmapsDir, sitesDir}

// checkOut refuses a folder in which a run would overwrite anything. force
// lifts that for an earlier run only, never for a user's own files.
func checkOut(dir string, force bool) error {
	if dir == "" {
		return nil
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file; give --out a folder", dir)
	}
	var earlier Result
	if file, err := os.ReadFile(filepath.Join(dir, resultFile)); err == nil && json.Unmarshal(file, &earlier) == nil && earlier.Format > 0 && earlier.Sites != nil {
		if force {
			return nil
		}
		return fmt.Errorf("%s already holds a run; choose another --out, or add --force to replace it", dir)
	}
	for _, entry := range runEntries {
		if _, err := os.Lstat(filepath.Join(dir, entry)); err == nil {
			return fmt.Errorf("%s already holds %s, which no finished run put there; choose another --out, or move it away", dir, entry)
		}
	}
	return nil
}

// output gathers a run in a scratch folder, so that a failed or interrupted
// run leaves the user's folder as it was.
type output struct {
	dir, scratch string
	created      bool
}

func newOutput(dir string) (*output, error) {
	out := &output{dir: dir}
	var err error
	if dir != "" {
		_, err = os.Stat(dir)
		out.created = err != nil
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil {
		out.scratch, err = os.MkdirTemp(dir, ".consilium-")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the run: %w; give --out a folder that you may write to", err)
	}
	return out, nil
}

func (o *output) path(entry string) string { return filepath.Join(o.scratch, entry) }

func (o *output) discard() error {
	err := os.RemoveAll(o.scratch)
	if o.created {
		_ = os.Remove(o.dir) // fails, as it should, unless the folder is empty
	}
	return err
}

// publish moves the run into place. result.json goes first, as it marks the rest as a run's.
func (o *output) publish() error {
	for _, entry := range runEntries {
		final := filepath.Join(o.dir, entry)
		if err := os.Rename(final, o.path("replaced-"+entry)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Rename(o.path(entry), final); err != nil {
			return err
		}
	}
	return nil
}

func (s *simulation) write(ctx context.Context, out *output, run *finishedRun, result *Result) error {
	encoded, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.WriteFile(out.path(modelFile), run.weights, 0o666),
		os.WriteFile(out.path(resultFile), append(encoded, '\n'), 0o666),
		s.writeReport(out.path(reportFile), run, result),
		s.host.writeHeatmaps(ctx, out.path(heatmapsDir), run.model),
	); err != nil {
		return fmt.Errorf("writing the run: %w; check that the disk has room", err)
	}
	// Another run may have finished in the same folder meanwhile.
	if err := checkOut(out.dir, s.Force); err != nil {
		kept := out.scratch
		out.scratch = ""
		return fmt.Errorf("%w\nThis run is kept in %s", err, kept)
	}
	return out.publish()
}
