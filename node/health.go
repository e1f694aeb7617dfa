package node

import (
	"fmt"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
)

const (
	// stuckAfter is far more than a turn of the loop takes. An idle one turns every relinkDelay.
	stuckAfter = time.Minute
	// manyVoids in a row are more than the loss of one site explains.
	manyVoids = 3
)

// faults says why a running site cannot train. A run that is done, or paused with all in order, has none. v is nil while the node starts.
func faults(s admin.Status, v *view, now time.Time) []admin.Fault {
	found := []admin.Fault{}
	add := func(cause admin.Cause, text string) { found = append(found, admin.Fault{Cause: cause, Text: text}) }
	if v == nil {
		add(admin.Starting, s.Why)
		return found
	}
	if still := now.Sub(v.at); still > stuckAfter { // so the rest of the view is out of date
		add(admin.Stuck, fmt.Sprintf("The node's loop has not turned for %v. Check that the home's disk answers, and start the node again.", still.Round(time.Second)))
		return found
	}
	exchange, waited := v.rules.Exchange, now.Sub(v.stepped)
	switch {
	case s.Phase == "joining" || s.Phase == "removed":
		add(admin.NoMember, s.Why)
	case s.Phase == "done" || s.Phase == "ended":
		return found
	case s.Phase == "no quorum":
		add(admin.NoQuorum, s.Why)
	case s.Phase == "paused":
	case s.Phase == "too few sites" && waited > exchange.DropoutAfter.Value: // it shows for a moment before the first offers too
		add(admin.TooFewSites, s.Why)
	case v.Head.Voids >= manyVoids && v.Head.Stage != aggregate.Done:
		add(admin.VoidRounds, fmt.Sprintf("The last %d rounds were void.", v.Head.Voids))
	case waited > 2*exchange.RoundTimeout.Value+stuckAfter:
		add(admin.Stalled, fmt.Sprintf("No step has ended for %v, which is over twice exchange.round_timeout.", waited.Round(time.Second)))
	}
	if s.Trainer != nil && !s.Trainer.Ready {
		add(admin.TrainerDown, "The trainer is down, or still starting.")
	}
	if s.Abstains != "" {
		add(admin.Abstains, s.Abstains)
	}
	return found
}
