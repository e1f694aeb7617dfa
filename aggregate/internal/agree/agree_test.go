package agree

import (
	"slices"
	"testing"
	"time"
)

var x, y, nothing = Value{'x'}, Value{'y'}, Value{}

// opinion is a ProposalCheck whose fresh value is x.
type opinion struct {
	open, silent             bool
	missing, unsound, unfair Value
}

func (o opinion) Closed() bool          { return !o.open }
func (o opinion) Fresh() Value          { return x }
func (o opinion) Received(v Value) bool { return v != o.missing }
func (o opinion) Sound(v Value) bool    { return v != o.unsound }
func (o opinion) Fair(v Value) bool     { return v != o.unfair }
func (o opinion) Silent(int) bool       { return o.silent }

// scene is member 3 of four. Member v proposes in view v, and three are a quorum.
type scene struct {
	*testing.T
	*Machine
	opinion
	now time.Time
}

const self = 3

func newScene(t *testing.T) *scene {
	return &scene{T: t, Machine: New(4, self, 0, time.Second), now: time.Unix(1, 0)}
}

func (s *scene) proposed(view int, value Value, validView int) {
	s.Add(Message{Proposal, view % 4, view, value, validView})
}

func (s *scene) voted(kind Kind, view int, value Value, authors ...int) {
	for _, author := range authors {
		s.Add(Message{Kind: kind, Author: author, View: view, Value: value})
	}
}

func own(kind Kind, view int, value Value) Message {
	return Message{Kind: kind, Author: self, View: view, Value: value}
}

func (s *scene) sends(want ...Message) {
	s.Helper()
	if got, _ := s.Step(s.now, s.opinion); !slices.Equal(got, want) {
		s.Fatalf("sent %v, want %v", got, want)
	}
}

func (s *scene) wait(d time.Duration) { s.now = s.now.Add(d) }

// lockOnX leaves the member locked in view 0, which the others let go by.
func (s *scene) lockOnX() {
	s.proposed(0, x, NoView)
	s.voted(Prevote, 0, x, 0, 1)
	s.sends(own(Prevote, 0, x), own(Precommit, 0, x))
	s.voted(Precommit, 0, nothing, 0, 1, 2)
}

func TestQuorum(t *testing.T) {
	for members, want := range map[int]int{3: 3, 4: 3, 5: 4, 6: 5, 7: 5, 100: 67} {
		if got := Quorum(members); got != want {
			t.Errorf("the quorum of %d is %d, want %d", members, got, want)
		}
	}
}

func TestItTakesAQuorumOfDifferentMembersToDecide(t *testing.T) {
	s := newScene(t)
	s.voted(Precommit, 0, x, 0, 1, 1)
	s.voted(Precommit, 1, x, 2)
	if _, _, ok := s.Decision(); ok {
		t.Fatal("decided on two members' votes in a view")
	}
	s.voted(Precommit, 0, x, 2)
	if value, view, ok := s.Decision(); !ok || value != x || view != 0 {
		t.Fatalf("decided %v in view %d: %t", value, view, ok)
	}
}

func TestNoTimerRunsUntilThereIsSomethingToDecide(t *testing.T) {
	s := newScene(t)
	s.open = true
	s.voted(Prevote, 0, nothing, 1) // one member may be a liar
	s.sends()
	s.wait(time.Hour)
	s.sends()
	s.voted(Prevote, 0, nothing, 2)
	s.sends()
	s.wait(time.Second)
	s.sends(own(Prevote, 0, nothing), own(Precommit, 0, nothing))
}

func TestSilentProposerIsNotWaitedFor(t *testing.T) {
	s := newScene(t)
	s.silent = true
	s.sends(own(Prevote, 0, nothing))
}

func TestProposalWaitsForWhatItNames(t *testing.T) {
	s := newScene(t)
	s.missing = x
	s.proposed(0, x, NoView)
	s.sends()
	s.missing = nothing
	s.sends(own(Prevote, 0, x))
}

func TestLockYieldsOnlyToALaterQuorum(t *testing.T) {
	s := newScene(t)
	s.lockOnX()
	s.proposed(1, y, NoView)
	s.sends(own(Prevote, 1, nothing))
	s.voted(Precommit, 1, nothing, 0, 1, 2)
	s.proposed(2, y, 1)
	s.sends() // the proposer's word for it is not enough
	s.voted(Prevote, 1, y, 0, 1, 2)
	s.sends(own(Prevote, 2, y))
}

func TestRestartKeepsVotesAndLock(t *testing.T) {
	s := newScene(t)
	s.Add(own(Prevote, 0, x))
	s.Add(own(Precommit, 0, x))
	s.proposed(0, y, NoView)
	s.sends()
	s.voted(Precommit, 0, nothing, 0, 1, 2)
	s.proposed(1, y, NoView)
	s.sends(own(Prevote, 1, nothing))
}

func TestOwnObjectionsApplyToFreshProposalsOnly(t *testing.T) {
	for _, o := range []opinion{{unsound: x}, {unfair: x}} {
		s := newScene(t)
		s.opinion = o
		s.proposed(0, x, NoView)
		s.sends(own(Prevote, 0, nothing))
		s.voted(Precommit, 0, nothing, 0, 1, 2)
		s.voted(Prevote, 0, x, 0, 1, 2)
		s.proposed(1, x, 0)
		s.sends(own(Prevote, 1, x))
	}
}

func TestFairnessLapsesAndSoundnessDoesNot(t *testing.T) {
	for o, want := range map[opinion]Value{{unfair: x}: x, {unsound: x}: nothing} {
		s := newScene(t)
		s.opinion = o
		s.voted(Precommit, 3, nothing, 0, 1, 2)
		s.proposed(4, x, NoView)
		s.sends(own(Prevote, 4, want))
	}
}

func TestLostVotesAreFilledWithNothing(t *testing.T) {
	s := newScene(t)
	s.Add(own(Precommit, 1, x)) // all that its peers still had
	s.sends(own(Prevote, 1, nothing), own(Prevote, 0, nothing), own(Precommit, 0, nothing))
}

func TestLockWithoutItsPrevotesIsProposedAfresh(t *testing.T) {
	s := newScene(t)
	s.Add(own(Precommit, 2, y))
	s.voted(Precommit, 2, nothing, 0, 1, 2)
	s.sends(Message{Proposal, self, 3, y, NoView}, own(Prevote, 3, y))
}
