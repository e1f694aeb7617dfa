package testnet

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"consilium/node/admin"
)

// writeReport gives the first site's report the simulator's exact test scores and its comparisons.
func (s *simulation) writeReport(path string, run *finishedRun, result *Result) error {
	r, setup := run.report, result.Setup
	r.Simulated, r.Compare, r.Warnings, r.Status.Test, r.ROC = true, result.Compare, setup.Warnings, &result.Test, run.roc
	if result.ChosenRound < len(result.History) {
		r.LastTest = result.LastTest
	}
	source := cmp.Or(setup.Data, "the trainer's own")
	if setup.Synthetic {
		source = "synthetic lung phantoms, which say nothing of real patients"
	}
	if s.source != nil && !s.Settings.Private() {
		r.Flow = new(s.source.Flow())
	}
	r.Status.Notices, r.Status.Trainer, r.Peers = nil, nil, nil
	for _, site := range result.Sites {
		r.Peers = append(r.Peers, admin.Peer{Name: site.Name, TrainCount: site.TrainCount})
		for _, notice := range site.Notices {
			r.Status.Notices = append(r.Status.Notices, site.Name+": "+notice)
		}
	}
	r.Data = []string{
		fmt.Sprintf("The images are %s, in the split %q.", source, setup.Split),
		fmt.Sprintf("An update is at most %s, against %s for the model as float32.", humanize.Bytes(uint64(result.UpdateBytes)), humanize.Bytes(uint64(result.DenseBytes))),
	}
	var page bytes.Buffer
	if err := r.Write(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}
