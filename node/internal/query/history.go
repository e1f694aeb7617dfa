package query

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// round is a state that training led to. Round 0 is the initial one.
type round struct {
	state                      aggregate.Hash
	restored                   aggregate.Hash // the same weights, as a rollback left them
	members                    []aggregate.Member
	roster                     []string
	alerts                     []admin.Alert // of this state, and not of an undone one with its number
	training, validation, test *score.Evaluation
	finish                     *finish  // if the closing steps chose this round
	threshold                  *float64 // as a private run of protocol 1 chose it
}

// finish is what the closing steps made of a round's model.
type finish struct {
	findings         []byte
	sites            []string // behind the last fit
	validation, test *score.Evaluation
}

// found is empty where no step that fits was summed.
func (f *finish) found() *head.Findings {
	if f == nil {
		return new(head.Findings)
	}
	findings, _ := head.Decode(f.findings) // a quorum attested what a step had encoded
	return findings
}

// History is derived from the chain alone, so a site that caught up from far
// behind has the same one as those that were there.
type History struct {
	head     aggregate.Head
	rounds   []round // by number, after those that are gone; a rollback drops those after its target
	gone     forgotten
	founding *charter.Charter
	alerts   []admin.Alert
	undone   []undone
	trains   bool
	steps    []task.Step
	closing  *finish // of the steps under way
	last     lastSum
	// By name: the sites that have been in a sum, and those that have stood apart.
	summed, apart map[string]bool
	formerBest    []aggregate.Hash

	// Of the records added so far.
	cursor   home.Cursor
	height   uint64
	previous aggregate.Entry
	attested aggregate.Attested // by the last that attests anything
	members  []aggregate.Member
}

// undone is a state that the gate found bad.
type undone struct {
	number int
	state  aggregate.Hash
}

// ReadHistory derives a site's whole history from its store. Work that recurs takes Reader.Recent instead.
func ReadHistory(ctx context.Context, s *home.Site) (*History, error) {
	return newHistory(s.Home.Founding).catchUp(ctx, s)
}

func newHistory(founding *charter.Charter) *History {
	steps := tasks.For(founding).Steps()
	return &History{
		alerts: []admin.Alert{}, founding: founding, trains: steps.Trains, steps: steps.Closing, members: founding.Keyring(),
		summed: map[string]bool{}, apart: map[string]bool{}, gone: forgotten{spared: map[int]*round{}},
	}
}

// catchUp adds the records that are final, and returns a copy that goes on to the stored head.
func (h *History) catchUp(ctx context.Context, s *home.Site) (*History, error) {
	head, newest, err := h.cursor.Advance(ctx, s, h.add)
	if err != nil {
		return nil, err
	}
	now := h.fork()
	now.head = head
	for _, e := range append(newest, aggregate.Entry{Start: &head.Attested}) {
		now.add(e)
	}
	return now, nil
}

func (h *History) add(e aggregate.Entry) {
	if h.follow(e); e.Start != nil {
		h.attested = *e.Start
		h.alert(e.Start)
		h.reach(e.Start.Round, e.Start.State, h.previous, h.members)
		h.score(e)
		h.close(e, h.members)
	} else if h.attested.BestRound <= e.Motion.Number {
		h.formerBest = append(h.formerBest, h.attested.BestState)
	}
	if e.Motion != nil && e.Motion.Kind == aggregate.Rollback {
		h.reach(e.Motion.Number, e.Motion.State, h.previous, h.members)
		h.cutAfter(e.Motion.Number)
		h.at(h.count() - 1).threshold = nil // a site that left the height before unapplied never had it
	}
	if h.height, h.previous = h.height+1, e; e.Motion != nil {
		h.members = e.Motion.Apply(h.members)
	}
}

// alert notes what the gate did at the height before, and forgets the rounds that it undid.
func (h *History) alert(start *aggregate.Attested) {
	for _, a := range start.Alerts {
		described := DescribeAlert(a, h.founding)
		if h.alerts = append(h.alerts, described); a.Round >= 0 && a.Round < h.count() {
			h.at(a.Round).alerts = append(slices.Clip(h.at(a.Round).alerts), described)
		}
		if last := h.count() - 1; a.Action == aggregate.Rollback && last > max(0, start.Round) {
			h.undone = append(h.undone, undone{last, h.at(last).state})
			h.cutAfter(start.Round)
		}
	}
}

// reach notes a round when a record first names its state.
func (h *History) reach(number int, state aggregate.Hash, madeBy aggregate.Entry, members []aggregate.Member) {
	if number >= 0 && number < h.count() && h.at(number).state != state {
		h.at(number).restored = state
	}
	if number != h.count() {
		return
	}
	r := round{state: state, members: members, roster: madeBy.Roster}
	if len(madeBy.Scores) > 0 {
		r.training = score.FromLanes(madeBy.Scores[task.LastOnValidation])
	}
	h.rounds = append(h.rounds, r)
}

// score files a height's scores under the state that it started from.
func (h *History) score(e aggregate.Entry) {
	if len(e.Scores) == 0 || e.Start.Round >= h.count() || e.Start.Step > 0 || e.Findings() != nil {
		return
	}
	r := h.at(e.Start.Round)
	if r.validation = latest(r.validation, e, task.LastOnValidation); len(e.Scores) <= task.BestOnTest {
		return
	}
	if r.test = latest(r.test, e, task.LastOnTest); h.founding.Private() {
		r.threshold = new(r.validation.Tally.Threshold())
		r.test = new(*r.test) // a fork may hold it too
		r.test.Tally = r.test.Tally.At(*r.threshold)
	} else if best := e.Start.BestRound; best > 0 && best < h.count() {
		h.at(best).test = latest(h.at(best).test, e, task.BestOnTest)
	}
}

// close follows the closing steps, and gives the chosen round what they found once a record has gone on from them.
// A rollback is no such record, since some sites may not have applied the height before it.
func (h *History) close(e aggregate.Entry, members []aggregate.Member) {
	start, f := e.Start, h.closing
	if e.Publishing() {
		return
	}
	if start.Step == 0 {
		h.closing = nil
	}
	if h.closing == nil && (start.Step > 0 || e.Findings() != nil) {
		h.closing = new(finish)
	}
	switch {
	case e.Findings() != nil && start.Step < len(h.steps) && h.steps[start.Step].SumsTest():
		h.closing.findings = e.Findings()
	case e.Findings() != nil:
		h.closing.findings, h.closing.sites = e.Findings(), e.Roster
	case start.Step > 0 && len(e.Scores) > 0:
		h.closing.test, h.closing.validation = latest(nil, e, task.FinishedOnTest), latest(nil, e, task.FinishedOnValidation)
		if start.Round < h.count() {
			h.at(start.Round).test = latest(h.at(start.Round).test, e, task.UnchosenOnTest)
		}
	case start.Stage == aggregate.Attesting && f != nil && (e.Motion == nil || e.Motion.Kind != aggregate.Rollback):
		if !h.trains { // the fit stands as the one round
			h.rounds = append(h.rounds[:1], round{state: start.State, members: members, roster: f.sites, finish: h.at(h.count() - 1).finish})
		}
		r := h.at(h.chosenBy(start))
		if r.finish == nil && r.threshold == nil || f.found().Usable() {
			r.finish = f
		}
		if !h.trains {
			r.validation, r.roster = r.finish.validation, r.finish.sites
		}
	}
}

// latest is an evaluation of a height, unless that covers no site, or is noised where the earlier one is exact.
func latest(earlier *score.Evaluation, e aggregate.Entry, which int) *score.Evaluation {
	if which >= len(e.Scores) {
		return earlier
	}
	sum := score.FromLanes(e.Scores[which])
	if len(sum.Sites) == 0 || earlier != nil && sum.Noised && !earlier.Noised {
		return earlier
	}
	return sum
}

func (h *History) metrics(e *score.Evaluation) *metrics.Metrics {
	if e == nil {
		return nil
	}
	return new(tasks.For(h.founding).Schema().Metrics(e))
}

// exported gives the scores of the model that export writes for a round.
func (r *round) exported() (validation, test *score.Evaluation) {
	if r.finish == nil {
		return r.validation, r.test
	}
	if r.finish.validation == nil && !r.finish.found().Usable() {
		return r.validation, r.finish.test
	}
	return r.finish.validation, r.finish.test
}

// Describe is a round as an admin sees it.
func (h *History) Describe(number int) admin.Round {
	r := h.at(number)
	described := admin.Round{Round: number, Roster: r.roster, StateHash: hex.EncodeToString(r.state[:]), Validation: h.metrics(r.validation)}
	described.Alerts = []admin.Alert{}
	for _, a := range h.alerts {
		if a.Round == number {
			described.Alerts = append(described.Alerts, a)
		}
	}
	if r.training != nil {
		described.TrainLoss = r.training.TrainLoss()
	}
	if r.validation != nil && r.validation.Explained.Legible() {
		summary := r.validation.Explained.Summary()
		described.DeletionAUC, described.DeletionAUCStd, described.Faithfulness = &summary.DeletionAUC, &summary.DeletionAUCStd, &summary.Faithfulness
		described.FaithfulnessStd, described.IncreaseInConfidence = &summary.FaithfulnessStd, &summary.IncreaseInConfidence
		described.BlankMaps = int(max(0, r.validation.Explained.Blank))
	}
	return described
}

// names reports whether a state holds the weights of a round.
func (h *History) names(number int, state aggregate.Hash) bool {
	return state == h.at(number).state || state == h.at(number).restored
}

// held returns the hash under which a round's weights are stored, if they are.
func (h *History) held(number int, stored [][32]byte) (aggregate.Hash, bool) {
	r := h.at(number)
	if !slices.Contains(stored, r.state) && slices.Contains(stored, r.restored) {
		return r.restored, true
	}
	return r.state, slices.Contains(stored, r.state)
}

// RollbackTarget is the hash of a round's weights: the one that a pending rollback names, or else the one under which they are stored.
func (h *History) RollbackTarget(number int, stored [][32]byte, pending []aggregate.Pending) (aggregate.Hash, error) {
	if number < 0 || number >= h.count() {
		return aggregate.Hash{}, fmt.Errorf("there is no round %d to go back to; choose one that 'consilium checkpoints' lists", number)
	}
	target, _ := h.held(number, stored)
	for _, p := range pending {
		if m := p.Motion; m.Kind == aggregate.Rollback && m.Number == number && h.names(number, m.State) {
			target = m.State
		}
	}
	return target, nil
}

// History returns every round that led to the current state.
func (q *Reader) History(ctx context.Context) ([]admin.Round, error) {
	h, err := ReadHistory(ctx, q.site)
	if err != nil {
		return nil, err
	}
	rounds := []admin.Round{}
	for number := 1; number < h.count(); number++ {
		rounds = append(rounds, h.Describe(number))
	}
	return rounds, nil
}

// Checkpoints lists the rounds whose model this site holds.
func (q *Reader) Checkpoints(ctx context.Context) ([]admin.Checkpoint, error) {
	h, err := ReadHistory(ctx, q.site)
	if err != nil {
		return nil, err
	}
	stored, err := q.site.Store.Checkpoints()
	checkpoints := []admin.Checkpoint{}
	for number := 1; number < h.count(); number++ {
		if _, ok := h.held(number, stored); ok {
			r := h.at(number)
			checkpoints = append(checkpoints, admin.Checkpoint{
				Round: number, StateHash: hex.EncodeToString(r.state[:]), Best: number == h.best(), Test: h.test(number),
			})
		}
	}
	return checkpoints, err
}

// Export writes the model of a round: "best", "last" or a number. It takes force for one that failed its checks.
func (q *Reader) Export(ctx context.Context, which string, force bool, w io.Writer) error {
	if task.Can[task.Observer](tasks.For(q.home.Founding)) {
		return q.home.CopyEvaluated(w)
	}
	h, err := ReadHistory(ctx, q.site)
	if err != nil {
		return err
	}
	rules, err := q.site.Rules(h.head)
	if err != nil {
		return err
	}
	number, err := h.find(which)
	if err != nil {
		return err
	}
	m, err := q.model(h, number)
	if err != nil {
		return err
	}
	if faults := h.faults(number, rules); faults != nil && !force {
		return fmt.Errorf("round %d failed its checks. %s\nChoose another --round from 'consilium checkpoints', or add --force to export it all the same", number, strings.Join(faults, " "))
	}
	return q.home.SaveModel(w, m)
}

func (h *History) find(which string) (int, error) {
	last := h.count() - 1
	number, err := strconv.Atoi(which)
	switch {
	case last < 1:
		return 0, errors.New("no round has finished yet, so there is no model; see 'consilium status'")
	case which == "last":
		number = last
	case which == "best":
		number = h.chosen()
	case err != nil || number < 1 || number > last:
		return 0, fmt.Errorf("there is no round %q; choose best, last or a number from 1 to %d", which, last)
	}
	return number, nil
}

func (q *Reader) model(h *History, number int) (task.Model, error) {
	if task.Can[task.Observer](tasks.For(q.home.Founding)) {
		return q.home.StartingModel()
	}
	stored, err := q.site.Store.Checkpoints()
	if err != nil {
		return nil, err
	}
	hash, _ := h.held(number, stored)
	weights, err := q.site.Weights(hash)
	if err != nil {
		return nil, fmt.Errorf("round %d: %w", number, err)
	}
	var m task.Model
	t, r := tasks.For(q.home.Founding), h.at(number)
	if restorer, ok := t.(task.Restorer); ok {
		m, err = restorer.Restore(weights, r.threshold)
	} else if m, err = q.home.StartingModel(); err == nil {
		err = m.SetState(weights)
	}
	if finisher, ok := t.(task.Finisher); ok && err == nil && r.finish != nil {
		finisher.Finish(m, r.finish.found())
	}
	return m, err
}
