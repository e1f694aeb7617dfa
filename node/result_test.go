package node

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
)

// collapsing names one class for all images in the last of its three rounds, and the other in none before.
type collapsing struct{ *testSite }

func (c collapsing) Score(_ context.Context, _ task.Candidate, phase task.Phase) (score.Evaluation, error) {
	if phase == task.ClosingValidation || phase == task.ClosingTest && c.closings.Add(1)%2 == 0 {
		return tallied(200, 0, 200, 0), nil
	}
	return tallied(200, 0, 0, 200), nil
}

func TestTheBestModelIsExportedAndTheCardSaysWhoTrainedIt(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=3", "trust.on_accuracy=warn")
	a := f.sites[0]
	f.sites[3].images = 0
	for _, s := range f.sites {
		s.custom = func(*charter.Charter) task.Learner { return collapsing{s} }
	}
	f.start(f.sites...)
	finish(t, 3, f.sites...)

	status, three := a.status(), []string{"a", "b", "c"}
	if status.ChosenRound == 3 || status.Test.Accuracy < 0.9 || !slices.Equal(status.Test.Sites, three) || !slices.Equal(a.history()[0].Validation.Sites, three) {
		t.Errorf("the status is %+v, with the scores %+v", status, status.Test)
	}
	site := must(Connect(t.Context(), Place{Dir: a.dir}))
	defer func() { check(t, site.Close()) }()
	check(t, site.Export(t.Context(), "best", false, io.Discard))
	refused(t, site.Export(t.Context(), "last", false, io.Discard), "commonest class")
	check(t, site.Export(t.Context(), "last", true, io.Discard))
	var card bytes.Buffer
	check(t, must(admin.Gather(t.Context(), site, false)).Write(&card))
	for _, want := range []string{"trained by 3 of 4 members", "These scores cover a, b, c.", "<td>0 of 3</td>", "The run collapsed", "d trained in 0 of its 3 rounds"} {
		if !strings.Contains(card.String(), want) {
			t.Errorf("the card lacks %q", want)
		}
	}
}
