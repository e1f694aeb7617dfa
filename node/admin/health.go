package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Fault is a reason that a running site cannot train.
type Fault struct {
	Cause Cause  `json:"cause"`
	Text  string `json:"text"`
}

// OtherFaults are those that Why and Problem do not give already.
func (s Status) OtherFaults() []Fault {
	return slices.DeleteFunc(slices.Clone(s.Faults), func(f Fault) bool { return strings.Contains(s.Why+s.Problem, f.Text) })
}

// A Cause is a kind of fault, as monitoring knows it.
type Cause string

// The causes.
const (
	Starting    Cause = "starting"
	Stuck       Cause = "stuck"
	NoMember    Cause = "no_member"
	NoQuorum    Cause = "no_quorum"
	TooFewSites Cause = "too_few_sites"
	VoidRounds  Cause = "void_rounds"
	Stalled     Cause = "stalled"
	TrainerDown Cause = "trainer_down"
	Abstains    Cause = "abstains"
)

var causes = []Cause{Starting, Stuck, NoMember, NoQuorum, TooFewSites, VoidRounds, Stalled, TrainerDown, Abstains}

// healthPatience is how long a disk that hangs keeps a monitor waiting.
const healthPatience = 5 * time.Second

// serveHealth names no cause, since anyone may ask.
func serveHealth(site Site) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status, err := site.Status(r.Context()); err != nil || len(status.Faults) > 0 {
			http.Error(w, "failing", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}), healthPatience, "failing\n")
}
