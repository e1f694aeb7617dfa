package aggregate

import (
	"slices"
	"strings"
	"testing"
)

// lastFindings has a line for each fit of the newest closing.
func (s *site) lastFindings() (lines []string) {
	for _, e := range s.chain().Entries {
		if e.Findings() != nil {
			lines = strings.Split(strings.TrimSpace(string(e.Findings())), "\n")
		}
	}
	return lines
}

func atStep(step int) func(*site) bool {
	return func(s *site) bool { return s.disk.head.Stage == Closing && s.disk.head.Step == step }
}

func TestAKillInAnyClosingStepLosesNothing(t *testing.T) {
	for step := range fitting() {
		w := newWorld(t, 4, 1)
		w.config.Closing = fitting()
		w.runUntil(atStep(step))
		w.sites[3].crash(2 * tick)
		w.runUntil(done)
		for _, s := range w.sites {
			lines := s.lastFindings()
			if len(lines) != 2 || !strings.HasPrefix(lines[0], "[1 1 1 1 0") || lines[1] != lines[0] {
				t.Errorf("after a kill in step %d, %s found %q", step, s.member.Name, lines)
			}
			for _, e := range s.chain().Entries {
				if e.Start.Stage == Closing && len(e.Scores) > 0 && (e.Scores[0].Noised || len(e.Scores[0].Sites) != 4) {
					t.Errorf("after a kill in step %d, step %d summed %+v", step, e.Start.Step, e.Scores[0])
				}
			}
		}
	}
}

func TestStepsAfterASiteHasGoneAreNoised(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.config.Closing = fitting()
	w.runUntil(atStep(2))
	w.sites[3].turnOff()
	w.runUntil(done)
	steps := 0
	for _, e := range w.sites[0].chain().Entries {
		if e.Start.Stage == Closing && len(e.Scores) > 0 {
			if steps++; e.Scores[0].Noised != (len(e.Roster) == 3) {
				t.Errorf("step %d summed %+v", e.Start.Step, e.Scores[0])
			}
		}
	}
	if steps != len(fitting()) {
		t.Errorf("%d steps were summed", steps)
	}
	w.checkSubtraction()
}

func TestWithNoRoundsAMotionToExtendFitsAgain(t *testing.T) {
	w := newWorld(t, 3, 0)
	w.config.Closing = fitting()[1:]
	w.runUntil(done)
	for _, s := range w.sites {
		s.sign(Motion{Kind: Extend, Number: 1})
	}
	w.runUntil(passed(1))
	w.runUntil(done)
	fits := 0
	for _, e := range w.sites[0].chain().Entries {
		if e.Findings() != nil {
			fits++
		}
	}
	if head := w.sites[0].disk.head; head.Round != 0 || head.State != StateHash(w.initial) || fits != 4 || len(w.sites[0].lastFindings()) != 2 {
		t.Errorf("it ended in round %d, after %d fits, with %q", head.Round, fits, w.sites[0].lastFindings())
	}
}

func TestUnderPrivacyAMotionToExtendDoesNotRestartTheSteps(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.config.Closing, w.config.MaxParticipations = fitting(), 1
	for _, s := range w.sites {
		s.slowness = 10 * tick
	}
	w.runUntil(atStep(1))
	for _, s := range w.sites {
		s.sign(Motion{Kind: Extend, Number: 1})
	}
	w.runUntil(done)
	var steps []int
	for _, e := range w.sites[0].chain().Entries {
		if e.Motion != nil && e.Start.Step == 0 {
			t.Fatal("the motion did not pass among the steps")
		}
		if e.Start.Stage == Closing && len(e.Roster) > 0 {
			steps = append(steps, e.Start.Step)
		}
	}
	if !slices.Equal(steps, []int{0, 1, 2, 3}) || !passed(1)(w.sites[0]) {
		t.Errorf("the steps were %v", steps)
	}
}
