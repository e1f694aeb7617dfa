package aggregate

import (
	"bytes"
	"maps"
	"slices"
	"time"
)

// heightsKept is how many heights below its head a site serves to others.
const heightsKept = 3

// site owns a Machine as a node does.
type site struct {
	*world
	number   int
	identity Identity
	member   Member
	disk     disk
	machine  *Machine // nil while it is down

	off       bool          // stays down
	downUntil time.Duration // then it starts again
	side      int           // of a partition
	skew      time.Duration
	drift     float64
	slowness  time.Duration // how long its training takes
	liar      *liar
	lock      backing // its last precommit for a record
	trainings int
	lacks     [3]bool             // held-out cases, by set
	version   int                 // of those cases
	received  [kindShares + 1]int // bytes, by kind
	forgetful bool                // its store was lost or set back at some time

	wake           time.Time
	work           *Work
	workDone, last time.Duration // last is when it last moved to a new height
}

// disk is what survives a crash.
type disk struct {
	head              Head
	residual, pending []float32
	messages          map[uint64][]Message
	holds             map[Hash]bool
	links             []Link
	checkpoints       map[Hash][]byte
	signed            []Motion
	incomplete        bool
}

func (w *world) emptyDisk() disk {
	state := StateHash(w.initial)
	return disk{
		head: NewHead(w.config.Federation, state), checkpoints: map[Hash][]byte{state: w.initial},
		messages: map[uint64][]Message{}, holds: map[Hash]bool{},
	}
}

func (d disk) backup() disk {
	d.messages, d.holds, d.checkpoints, d.links = maps.Clone(d.messages), maps.Clone(d.holds), maps.Clone(d.checkpoints), slices.Clone(d.links)
	return d
}

func (d *disk) keep(messages []Message) {
	for _, msg := range messages {
		if !d.holds[msg.ID] {
			d.holds[msg.ID], d.messages[msg.Height] = true, append(d.messages[msg.Height], msg)
		}
	}
}

func (d *disk) store(e Effects) {
	d.keep(e.Keep)
	if e.Pending != nil {
		d.pending = e.Pending
	}
	step := e.Step
	if step == nil {
		return
	}
	if step.TakePending {
		d.residual = d.pending
	}
	if step.ClearResidual {
		d.residual = nil
	}
	if step.State != nil {
		d.checkpoints[step.After.State] = step.State
	}
	if step.Motion != nil {
		d.signed = nil
	}
	d.head, d.pending, d.links = step.After, nil, append(d.links, step.Link)
}

func (d *disk) readResidual(add func([]float32)) error {
	add(d.residual)
	return nil
}

// served is what others can fetch of a height.
func (d *disk) served(height uint64) []Message {
	if height+heightsKept < d.head.Height {
		return nil
	}
	return d.messages[height]
}

func (s *site) clock() time.Time {
	return epoch.Add(s.skew + s.now + time.Duration(s.drift*float64(s.now)))
}

// reaches lets liars talk to both sides of a partition.
func (s *site) reaches(other *site) bool {
	return other.machine != nil && (s.side == other.side || s.liar != nil || other.liar != nil)
}

func (s *site) boot() {
	d := &s.disk
	head, err := DecodeHead(d.head.Encode())
	saved := Saved{Head: head, State: d.checkpoints[head.State], Residual: d.readResidual, Pending: d.pending != nil, Signed: d.signed, Incomplete: d.incomplete}
	for height := max(head.Height, 1) - 1; height <= head.Height+heightsAhead; height++ {
		for _, msg := range d.messages[height] {
			saved.Messages = append(saved.Messages, msg.Bytes)
		}
	}
	if err == nil {
		s.machine, err = New(s.rules(head.Motions), s.identity, saved, s.clock())
	}
	if err != nil {
		s.t.Fatalf("P4: %s cannot start from its store: %v", s.member.Name, err)
	}
	s.work, s.wake, s.last = nil, time.Time{}, s.now
}

func (s *site) crash(downFor time.Duration) {
	s.logf("%s goes down for %v", s.member.Name, downFor)
	s.machine, s.downUntil = nil, s.now+downFor
}

func (s *site) turnOff() { s.machine, s.off = nil, true }

func (s *site) sign(motion Motion) { s.disk.signed, s.wake = s.machine.Sign(motion), time.Time{} }

func (s *site) turn() {
	if s.off || s.now < s.downUntil {
		return
	}
	if s.machine == nil {
		s.boot()
	}
	if (int(s.now/tick)+s.number)%3 == 0 {
		s.repair(s.sites[s.rand.IntN(len(s.sites))])
	}
	if s.work != nil && s.now >= s.workDone {
		s.contribute()
	}
	for s.machine != nil && !s.clock().Before(s.wake) {
		s.advance()
	}
}

// reload changes the site's held-out cases.
func (s *site) reload() {
	s.version++
	if s.identity.HeldOut.Tag[0]++; s.machine != nil {
		s.machine.SetHeldOut(s.identity.HeldOut)
	}
}

// lack takes a held-out set away. A site that does not declare so finds out when it scores, as one with a trainer does.
func (s *site) lack(set int, declared bool) {
	s.lacks[set], s.identity.HeldOut.Lacks[set] = true, declared
}

func (s *site) contribute() {
	work := s.work
	if work.Publishing {
		s.publish()
		return
	}
	s.identity.HeldOut.Lacks[OnValidation] = s.lacks[OnValidation]
	if work.Stage == Closing {
		s.identity.HeldOut.Lacks[OnTest] = s.lacks[OnTest]
	}
	disclosed := func(set int, scores Scores) Scores {
		if s.machine.fits() {
			scores = Scores{Counts: []int64{countCases(scores)}, Sums: scores.Counts}
		}
		if s.lacks[set] || work.Precisions[set] == Withheld {
			return Scores{Counts: make([]int64, len(scores.Counts)), Sums: make([]int64, len(scores.Sums))}
		}
		return scores
	}
	trained, scores := s.train(s, work)
	var all []Scores
	for _, set := range s.machine.step().Sets {
		all = append(all, disclosed(set, scores))
	}
	if best := *work; best.Paired {
		best.Round = best.BestRound
		_, scores := s.train(s, &best)
		all = append(all, disclosed(OnValidation, scores))
	}
	s.machine.SetHeldOut(s.identity.HeldOut)
	s.noteAnswer(s, work)
	contribute := s.machine.Contribute
	if s.liar != nil {
		contribute = s.liar.contribute
	}
	if err := contribute(s.clock(), work.Height, trained, all); err != nil {
		s.t.Fatal(err)
	}
	s.work, s.wake = nil, time.Time{}
}

func (s *site) advance() {
	e, err := s.machine.Advance(s.clock())
	if err != nil {
		s.t.Fatalf("P1: %s stopped: %v", s.member.Name, err)
	}
	if s.crashes != nil && s.crashes(s, e) {
		return
	}
	if s.liar != nil {
		s.liar.missum(e)
	}
	s.disk.store(e)
	s.noteVotes(s, e.Send)
	s.disk.incomplete = s.machine.incomplete
	if e.Step != nil {
		s.logf("%s applies height %d %s", s.member.Name, e.Step.Before.Height, e.Step.Void)
		s.checkStep(s, e.Step)
		s.work, s.last = nil, s.now
	}
	if s.crashes != nil && s.crashes(s, e) {
		return
	}
	for _, p := range e.Direct {
		to := s.sites[slices.IndexFunc(s.sites, func(to *site) bool { return to.member.Signing == p.To })]
		switch {
		case s.liar != nil:
			s.liar.deliver(to, p.Bytes)
		case !s.reaches(to) || s.unlinked != nil && s.unlinked(s, to):
			s.machine.Undelivered(p)
		default:
			s.pass(s, to, p.Bytes)
		}
	}
	for _, msg := range e.Send {
		if s.liar != nil {
			s.liar.send(msg)
			continue
		}
		s.checkSent(s, msg)
		s.broadcast(s, msg.Bytes)
	}
	if e.Status != nil {
		s.broadcast(s, e.Status)
	}
	if s.wake = e.Wake; e.Work != nil {
		s.checkParticipation(s, e.Work)
		s.work, s.workDone = e.Work, s.now+s.slowness
	}
	if e.Needs != nil {
		for _, holder := range s.sites {
			if checkpoint := holder.disk.checkpoints[*e.Needs]; checkpoint != nil && s.reaches(holder) {
				s.machine.Supply(checkpoint)
				s.wake = time.Time{}
			}
		}
	}
	if e.Step != nil && e.Step.Motion != nil {
		s.boot()
	}
}

// repair pulls what a neighbour has stored and this site lacks.
func (s *site) repair(from *site) {
	if from == s || !s.reaches(from) || from.liar != nil {
		return
	}
	if from.disk.head.Ended() { // it runs the next study, and gives only the chain of this one
		s.land(from)
		return
	}
	if lead := int(from.disk.head.Height - s.disk.head.Height); lead > heightsKept || (lead > 1 || lead > 0 && s.disk.head.Unapplied) && s.now-s.last > dropoutAfter {
		s.land(from)
	}
	first, last := s.machine.Window()
	for height := first; height <= last; height++ {
		for _, msg := range from.disk.served(height) {
			if !s.disk.holds[msg.ID] {
				s.pass(from, s, msg.Bytes)
			}
		}
	}
}

func (s *site) chain() *Chain {
	c := NewChain(s.config.Federation, s.config.Members)
	c.scheme = s.config.scheme
	for _, link := range s.disk.links {
		if err := c.Verify(link); err != nil {
			s.t.Fatalf("P1: the chain of %s: %v", s.member.Name, err)
		}
	}
	if !c.Leads(s.disk.head) {
		s.t.Fatalf("P4: the chain of %s does not lead to its head", s.member.Name)
	}
	return c
}

// land resumes at the newest head that a neighbour's chain attests.
func (s *site) land(from *site) {
	d := &s.disk
	head, ids := from.chain().Landing()
	state := from.disk.checkpoints[head.State]
	if state == nil || head.Height == 0 || head.Height < d.head.Height || head.Height == d.head.Height && !d.head.Unapplied {
		return
	}
	offers := slices.DeleteFunc(slices.Clone(from.disk.served(head.Height-1)), func(msg Message) bool { return !slices.Contains(ids, msg.ID) })
	if len(offers) < len(ids) {
		return
	}
	if !bytes.Equal(head.Encode(), []byte(s.heads[head.Height-1])) {
		s.t.Fatalf("P1: %s lands on another head at height %d", s.member.Name, head.Height)
	}
	s.logf("%s lands at height %d", s.member.Name, head.Height)
	if s.seen["landings"]++; head.Ended() {
		s.seen["landings at the end"]++
	}
	if len(head.Motions) != len(d.head.Motions) {
		d.signed = nil
	}
	d.keep(offers)
	d.head, d.pending, d.links, d.checkpoints[head.State] = head, nil, slices.Clone(from.disk.links[:head.Height]), state
	s.boot()
}
