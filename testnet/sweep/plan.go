package sweep

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"consilium/node/charter"
	"consilium/node/task/tasks"
	"consilium/testnet"
)

const planFormat = 1

// A plan is the contents of sweep.json: all that decides a sweep's results but the number of seeds.
type plan struct {
	Format int      `json:"format"`
	Vary   []string `json:"vary"`
	// Points holds every flag and charter key of each point, with files named by their hashes.
	Points []map[string]string `json:"points"`
}

func newPlan(vary []string, points []*point, out string) (plan, error) {
	p := plan{Format: planFormat, Vary: vary}
	data, err := dataHash(points[0].simulation, out)
	if err != nil {
		return p, err
	}
	weights := map[string]string{}
	for _, point := range points {
		o, a := point.simulation, point.simulation.Arrangement
		described := map[string]string{
			"--data": data, "--sites": strconv.Itoa(o.Sites), "--split": o.Split, "--trainer": o.Trainer, "--trainer-at": strconv.Itoa(o.TrainerAt),
			"--compare": strings.Join(slices.Compact(slices.Sorted(slices.Values(o.Compare))), ","),
			"--layout":  a.Layout, "--path-column": a.PathColumn, "--label-column": strings.Join(a.LabelColumn, "\n"), "--patient-column": a.PatientColumn,
			"--split-column": a.SplitColumn, "--sheet": a.Sheet, "--label-separator": a.LabelSeparator, "--case-column": a.CaseColumn,
			"--classes": fmt.Sprintf("%q", o.Classes), "--validate-at": strconv.Itoa(o.ValidateAt), "task-chosen": strconv.FormatBool(o.TaskChosen),
			"--class-map": fmt.Sprintf("%q", a.ClassMap), "--exclude": fmt.Sprintf("%q", a.Exclude), "--blocks": strconv.Itoa(a.Blocks),
		}
		for _, setting := range tasks.Keys(&o.Settings) {
			described[setting.Key] = setting.Value
		}
		var hashes []string
		for _, path := range o.Settings.InitFiles() {
			if weights[path] == "" {
				if weights[path], err = charter.HashFile(path); err != nil {
					return p, fmt.Errorf("model.init: %w; check the path", err)
				}
			}
			hashes = append(hashes, "sha256:"+weights[path])
		}
		described["model.init"] = strings.Join(hashes, ",")
		p.Points = append(p.Points, described)
	}
	return p, nil
}

// difference says how an earlier plan differs, if it does. A key that only one has is another
// release's, and cannot have been set in both.
func (p plan) difference(earlier plan) string {
	if len(p.Points) != len(earlier.Points) {
		return fmt.Sprintf("it varies %s", strings.Join(earlier.Vary, " and "))
	}
	for i, now := range p.Points {
		for _, key := range slices.Sorted(maps.Keys(now)) {
			switch was, known := earlier.Points[i][key]; {
			case !known || was == now[key]:
			case key == "--data":
				return "its data was not the same"
			default:
				return fmt.Sprintf("its %s was %q, not %q", key, was, now[key])
			}
		}
	}
	return ""
}

// dataHash covers a file's contents, or the names and sizes of a folder's files. So the data may
// move between two sittings, and a slip that names other data is caught.
func dataHash(o testnet.Options, out string) (string, error) {
	if o.Data == "" {
		return "", nil
	}
	hash := sha256.New()
	info, err := os.Stat(o.Data)
	switch {
	case err != nil && o.Trainer != "": // which may know how to read it
		return o.Data, nil
	case err != nil:
	case info.IsDir():
		err = listFolder(hash, o.Data, out)
	default:
		err = copyFile(hash, o.Data)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the data: %w; check --data", err)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
}

func listFolder(w io.Writer, dir, out string) error {
	outInfo, _ := os.Stat(out) // nil before the first sitting
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		// What cannot be read is left out, as it is from the training.
		info, _ := os.Stat(filepath.Join(dir, name))
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case info == nil:
		case entry.IsDir() && (hidden || os.SameFile(info, outInfo)):
			return fs.SkipDir
		case !hidden && !info.IsDir():
			fmt.Fprintf(w, "%q %d\n", name, info.Size())
		}
		return nil
	})
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	_, err = io.Copy(w, file)
	return err
}
