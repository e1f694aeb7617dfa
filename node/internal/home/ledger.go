package home

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node/admin"
	"consilium/node/internal/tomlfile"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/store"
)

// A ledger is a site's account of its privacy budget. It is written before anything that it charges for is sent.
type ledger struct {
	Format   int       `toml:"format" comment:"What this site has agreed to spend, and has spent. Do not edit it."`
	Accepted time.Time `toml:"accepted" comment:"When the admin joined, and so accepted this epsilon and delta."`
	Epsilon  float64   `toml:"epsilon"`
	Delta    float64   `toml:"delta"`
	Size     int       `toml:"size" comment:"The noised count of patients that the others are told; 0 until the node first runs."`
	Unit     string    `toml:"unit"`
	Rounds   int       `toml:"rounds" comment:"Rounds charged."`
	Closed   bool      `toml:"closed" comment:"Whether the closing steps are charged."`
	Steps    int       `toml:"steps,omitempty" comment:"How many of those it has answered or passed. It answers none twice."`
	Restored uint64    `toml:"restored,omitempty" comment:"The last height for which a store that was lost or restored may not show all that was sent."`
	Spent    *float64  `toml:"spent,omitempty" comment:"The epsilon that the study had spent when the next one began."`
	// The last closing step's answer as it was noised, and the hash of the question. Sending it again costs nothing.
	ClosingOf string             `toml:"closing_of,omitempty"`
	Closing   []aggregate.Scores `toml:"closing,omitempty,inline"`
}

var errBudgetSpent = errors.New("its privacy budget is spent")

// Budget is what the founding charter lets each site spend.
func (h *Home) Budget() privacy.Budget {
	return task.Budget(&h.Founding.Settings, len(h.Founding.Members))
}

func (h *Home) readLedger() (l ledger, err error) {
	err = tomlfile.Read(h.Path(LedgerFile), "ledger", homeFormat, &l)
	if p := h.Founding.Privacy; errors.Is(err, fs.ErrNotExist) || err == nil && (l.Epsilon != p.Epsilon || l.Delta != p.Delta) {
		err = fmt.Errorf("%s does not record consent to the charter's ε and δ (%w); run 'consilium join' with the charter", h.Path(LedgerFile), errNoConsent)
	}
	return l, err
}

var errNoConsent = errors.New("it is missing or was edited")

func (h *Home) writeLedger(l ledger) error {
	err := tomlfile.Replace(h.Path(LedgerFile), l)
	if err == nil {
		err = store.SyncDir(h.Path("")) // or a loss of power could bring back the ledger before
	}
	if err != nil {
		return fmt.Errorf("writing the privacy ledger: %w; check that the disk has room", err)
	}
	return nil
}

// consent records that the admin accepts the charter's ε. It keeps what is charged already.
func (h *Home) consent() error {
	if !h.Founding.Private() {
		return nil
	}
	l, err := h.readLedger()
	if !errors.Is(err, errNoConsent) {
		return err
	}
	l.Format, l.Accepted, l.Epsilon, l.Delta = homeFormat, time.Now().UTC().Truncate(time.Second), h.Founding.Privacy.Epsilon, h.Founding.Privacy.Delta
	return h.writeLedger(l)
}

// Plan returns the images in the units that privacy protects, and is nil without privacy. The site's
// size is drawn once, and stays when images are added.
func (s *Site) Plan(images *data.Source) (*data.Source, *privacy.Plan, error) {
	if !s.Home.Founding.Private() {
		return images, nil, nil
	}
	images, unit, err := task.Units(&s.Home.Founding.Settings, images)
	if err != nil {
		return nil, nil, err
	}
	l, err := s.Home.readLedger()
	if err == nil && images.Train.Len() > 0 && (l.Size == 0 || unit != privacy.Patient && l.Unit != unit) {
		if l.Unit = unit; l.Size == 0 {
			l.Size = s.Home.Budget().Size(images.Train.Patients())
		}
		err = s.Home.writeLedger(l)
	}
	return images, &privacy.Plan{Budget: s.Home.Budget(), Clip: s.Home.Founding.Privacy.Clip, Size: l.Size}, err
}

// charges is the ledger, raised to what the chain shows. So no crash, restore or rollback refunds anything.
func (s *Site) charges(ctx context.Context) (l ledger, c privacy.Charges, err error) {
	if l, err = s.Home.readLedger(); err != nil {
		return l, c, err
	}
	head, offered, err := s.offeredClosings(ctx)
	sat, seated := head.Participations[s.Home.Self.Name]
	c = privacy.Charges{Rounds: max(l.Rounds, sat), Closed: l.Closed}
	if l.Closed && l.Steps == 0 { // protocol 1 spent all on one step
		l.Steps = allSteps
	}
	for _, step := range slices.Backward(offered) {
		if err != nil || step.upTo <= l.Steps {
			continue
		}
		answered := step.height <= l.Restored || step.counted
		if !answered {
			answered, err = s.mayHaveContributed(step.height)
		}
		if answered {
			l.Steps = step.upTo
		}
	}
	if l.Steps > 0 {
		s.close(&c)
	}
	if l.Size > 0 || seated && !s.Home.Validates() {
		c.Sizes = max(privacy.Sizes, TimesKeyed(head, s.Home.Self.Name))
	}
	return l, c, err
}

// A closing is a height that may have been a closing step, with an offer of this site's.
type closing struct {
	height  uint64
	upTo    int // as stepsUpTo gives
	counted bool
}

// closings picks those from the records.
type closings struct {
	found  []closing
	height uint64
	before aggregate.Entry
}

func (c *closings) add(s *Site, e aggregate.Entry) {
	if self := s.Home.Self.Name; !e.Publishing() && slices.Contains(c.before.Offered, self) && s.mayHaveClosed(c.before.Start, e.Start) {
		c.found = append(slices.Clip(c.found), closing{c.height, stepsUpTo(e.Start), slices.Contains(e.Roster, self)})
	}
	c.height, c.before = c.height+1, e
}

func (s *Site) offeredClosings(ctx context.Context) (aggregate.Head, []closing, error) {
	s.charging.Lock()
	defer s.charging.Unlock()
	head, newest, err := s.cursor.Advance(ctx, s, func(e aggregate.Entry) { s.closings.add(s, e) })
	all := s.closings
	for _, e := range newest {
		all.add(s, e)
	}
	return head, all.found, err
}

const allSteps = math.MaxInt32

// stepsUpTo counts the closing steps that are behind a site which has answered at a height.
func stepsUpTo(start *aggregate.Attested) int {
	if start == nil || start.Summed == (aggregate.Hash{}) { // which step is unknown, or it was protocol 1's only one
		return allSteps
	}
	return start.Step + 1
}

// close charges all the closing steps at once. Where no round trains, they spend the rounds' share too.
func (s *Site) close(c *privacy.Charges) {
	if c.Closed = true; !tasks.For(s.Home.Founding).Steps().Trains {
		c.Rounds = s.Home.Budget().Rounds
	}
}

// mayHaveContributed is false only if the store shows the site's offer for a height, and no contribution at it.
func (s *Site) mayHaveContributed(height uint64) (bool, error) {
	sent, err := s.Store.Disclosures()
	has := func(kind string, at uint64) bool {
		return slices.ContainsFunc(sent, func(d store.Disclosure) bool { return d.Kind == kind && d.Height == at })
	}
	return !has("offer", height-1) || has(ContributionKind, height), err
}

// NoteRestored keeps in the ledger what the store forgets once the site has caught up.
func (s *Site) NoteRestored(head aggregate.Head) error {
	if !s.Home.Founding.Private() {
		return nil
	}
	l, err := s.Home.readLedger()
	if err != nil || l.Restored > head.Height {
		return err
	}
	l.Restored = head.Height + 1 // for which the store may hold an offer
	return s.Home.writeLedger(l)
}

// mayHaveClosed reports whether a height was a closing step. A rollback past a height that could not
// be applied does not say, and then it counts as one if one could have followed that height.
func (s *Site) mayHaveClosed(before, start *aggregate.Attested) bool {
	if start != nil {
		return start.Stage == aggregate.Closing && !start.Resting()
	}
	if before == nil || before.Stage != aggregate.Training || before.Round+1 >= s.Home.Founding.Rounds {
		return true
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(before.Participations)), func(sat int) bool { return sat+1 >= s.Home.Budget().Rounds })
}

// TimesKeyed is the most keys that a name can have had, each of which has told a size of its own.
func TimesKeyed(head aggregate.Head, name string) int {
	keys := 1
	for _, m := range head.Motions {
		if (m.Kind == aggregate.Replace || m.Kind == aggregate.Add) && m.Member.Name == name {
			keys++
		}
	}
	return keys
}

// charged returns the ledger with one height's work paid for, or says that the budget cannot.
func (s *Site) charged(ctx context.Context, work aggregate.Work) (ledger, error) {
	l, c, err := s.charges(ctx)
	switch {
	case err != nil:
		return l, err
	case work.Stage == aggregate.Training && !tasks.For(s.Home.Founding).Steps().Trains: // its share is the closing steps'
		return l, errBudgetSpent
	case work.Stage == aggregate.Training: // the stored head may have moved on, and charged this round already
		c.Rounds = max(l.Rounds, work.Participations[s.Home.Self.Name]) + 1
	case work.Step < l.Steps:
		return l, errBudgetSpent
	default:
		l.Steps = work.Step + 1
		s.close(&c)
	}
	if !s.Home.Budget().Allows(c) {
		return l, errBudgetSpent
	}
	l.Rounds, l.Closed = c.Rounds, c.Closed
	return l, nil
}

// Charge pays for a round's work, before any of it is done.
func (s *Site) Charge(ctx context.Context, work aggregate.Work) error {
	l, err := s.charged(ctx, work)
	if err != nil {
		return err
	}
	return s.Home.writeLedger(l)
}

// AnswerOnce gives what answer makes for a closing step, or made before for the same question, as when that sum was void.
// One write charges for it and keeps it, so a kill either costs nothing or loses nothing.
func (s *Site) AnswerOnce(ctx context.Context, work aggregate.Work, answer func() ([]aggregate.Scores, error)) ([]aggregate.Scores, error) {
	question := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %x %x %x", work.Step, work.State, work.BestState, work.Findings)))
	if l, err := s.Home.readLedger(); err != nil || l.ClosingOf == question {
		return l.Closing, err
	}
	l, err := s.charged(ctx, work)
	if err != nil {
		return nil, err
	}
	if l.Closing, err = answer(); err != nil {
		return nil, err
	}
	l.ClosingOf = question
	return l.Closing, s.Home.writeLedger(l)
}

// Spending is what the site has spent of its budget. It is zero without privacy.
func (s *Site) Spending(ctx context.Context) (spending admin.Spending, err error) {
	if !s.Home.Founding.Private() {
		return spending, nil
	}
	l, c, err := s.charges(ctx)
	b := s.Home.Budget()
	return admin.Spending{Epsilon: new(b.Spent(c)), Budget: &admin.Budget{
		Epsilon: b.Epsilon, Delta: b.Delta, Unit: cmp.Or(s.Home.Founding.Privacy.Unit, l.Unit), Accepted: l.Accepted, Rounds: b.Rounds, RoundsCharged: c.Rounds,
	}}, err
}

// ContributionKind is the disclosure of a masked update.
const ContributionKind = "contribution"
