package aggregate

import (
	"math"
	"testing"
)

func TestAKeyAtTwoMachinesIsNamedAndARestartIsNot(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.runUntil(done)
	doubled := func() bool { return w.sites[0].machine.Status(w.sites[0].clock()).Peers[3].Doubled }
	w.delay, w.duplication = 8, 0.3
	for range 5 {
		w.sites[3].crash(tick)
		if w.runFor(dropoutAfter / 2); doubled() {
			t.Fatal("a restart was taken for a second machine")
		}
	}
	copied := w.addSite()
	copied.identity, copied.member, copied.disk = w.sites[3].identity, w.sites[3].member, w.sites[3].disk.backup()
	if w.runFor(3 * dropoutAfter); !doubled() {
		t.Error("the second machine went unnoticed")
	}
	copied.turnOff()
	if w.runFor(2 * dropoutAfter); doubled() {
		t.Error("it is still named, though it has stopped")
	}
}

func TestThePauseAfterVoidRoundsEndsOnceTheCauseIsMended(t *testing.T) {
	for name, mend := range map[string]func(*site){
		"restart": func(s *site) { s.crash(tick) },
		"running": func(s *site) { s.machine.Mended() },
	} {
		w := newWorld(t, 3, 2)
		w.config.RoundTimeout = 100 * roundTimeout
		w.train = func(s *site, work *Work) ([]float32, Scores) {
			trained, scores := countSelf(s, work)
			if s.number == 2 {
				trained[0] = float32(math.NaN())
			}
			return trained, scores
		}
		w.runUntil(func(s *site) bool { return s.disk.head.Voids == 10 })
		if w.runFor(roundTimeout); w.sites[0].disk.head.Voids != 10 {
			t.Fatal("there was no pause")
		}
		mended := w.now
		w.train = countSelf
		mend(w.sites[2])
		if w.runUntil(done); w.now-mended > roundTimeout {
			t.Errorf("%s: the run ended %v after the mending", name, w.now-mended)
		}
	}
}
