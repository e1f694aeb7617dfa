package node

import (
	"reflect"
	"testing"

	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/query"
	"consilium/node/task"
)

// The best round, 2, is long forgotten by the end, and then becomes the target of a rollback.
func TestForgettingOldRoundsChangesNoAnswer(t *testing.T) {
	t.Parallel()
	const rounds = 22
	f := newFederation(t, 3, "rounds=22", "model.name=cnn_small", "trust.on_accuracy=warn")
	for _, s := range f.sites {
		p := &peaking{testSite: s, after: 2}
		s.custom = func(*charter.Charter) task.Learner { return p }
	}
	f.start(f.sites...)
	a := f.sites[0]
	compare := func(lastScored, attended int) {
		t.Helper()
		// A new reader's first answer comes from the whole history.
		status, card := must(query.New(a.site).Status(t.Context())), must(query.New(a.site).ModelCard(t.Context()))
		if status.ChosenRound != 2 || status.LastScored.Round != lastScored || card.Attendance[0].Trained != attended {
			t.Errorf("round %d is chosen, %d was scored last, and the attendance is %v", status.ChosenRound, status.LastScored.Round, card.Attendance)
		}
		for range 2 {
			if got := must(a.Reader.Status(t.Context())); !reflect.DeepEqual(got, status) {
				t.Errorf("the status is %+v\nwant %+v", got, status)
			}
			if got := must(a.ModelCard(t.Context())); !reflect.DeepEqual(got, card) {
				t.Errorf("the model card is %+v\nwant %+v", got, card)
			}
		}
	}
	finish(t, rounds, f.sites...)
	compare(rounds, rounds)
	pass(admin.Request{Kind: "rollback", Number: 2, Pause: true}, f.sites...)
	await(t, "the rollback", f.sites, func(s admin.Status) bool { return s.Phase == "paused" && s.Round == 2 })
	compare(2, 2)
}
