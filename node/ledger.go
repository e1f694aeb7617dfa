package node

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/google/renameio/v2/maybe"
	"github.com/pelletier/go-toml/v2"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node/admin"
	"consilium/node/internal/tomlfile"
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
	Closed   bool      `toml:"closed" comment:"Whether the closing scores are charged."`
	Restored bool      `toml:"restored,omitempty" comment:"Whether the store was ever lost or restored, and so may not show all that was sent."`
	// The closing scores as they were noised, and the hash of the weights that they describe. Sending them again costs nothing.
	ClosingOf string             `toml:"closing_of,omitempty"`
	Closing   []aggregate.Scores `toml:"closing,omitempty,inline"`
}

var errBudgetSpent = errors.New("its privacy budget is spent")

func (h *home) budget() privacy.Budget { return h.founding.Budget(len(h.founding.Members)) }

func (h *home) readLedger() (l ledger, err error) {
	err = tomlfile.Read(h.path(ledgerFile), "ledger", homeFormat, &l)
	if p := h.founding.Privacy; errors.Is(err, fs.ErrNotExist) || err == nil && (l.Epsilon != p.Epsilon || l.Delta != p.Delta) {
		err = fmt.Errorf("%s does not record consent to the charter's ε and δ (%w); run 'consilium join' with the charter", h.path(ledgerFile), errNoConsent)
	}
	return l, err
}

var errNoConsent = errors.New("it is missing or was edited")

func (h *home) writeLedger(l ledger) error {
	text, err := toml.Marshal(l)
	if err == nil {
		err = maybe.WriteFile(h.path(ledgerFile), text, 0o600)
	}
	if err == nil {
		err = store.SyncDir(h.dir) // or a loss of power could bring back the ledger before
	}
	if err != nil {
		return fmt.Errorf("writing the privacy ledger: %w; check that the disk has room", err)
	}
	return nil
}

// consent records that the admin accepts the charter's ε. It keeps what is charged already.
func (h *home) consent() error {
	if !h.founding.Private() {
		return nil
	}
	l, err := h.readLedger()
	if !errors.Is(err, errNoConsent) {
		return err
	}
	l.Format, l.Accepted, l.Epsilon, l.Delta = homeFormat, time.Now().UTC().Truncate(time.Second), h.founding.Privacy.Epsilon, h.founding.Privacy.Delta
	return h.writeLedger(l)
}

// plan returns the images in the units that privacy protects, and is nil without privacy. The site's
// size is drawn once, and stays when images are added.
func (s *site) plan(images *data.Source) (*data.Source, *privacy.Plan, error) {
	if !s.founding.Private() {
		return images, nil, nil
	}
	images, unit, err := s.founding.Units(images)
	if err != nil {
		return nil, nil, err
	}
	l, err := s.readLedger()
	if err == nil && images.Train.Len() > 0 && (l.Size == 0 || unit != privacy.Patient && l.Unit != unit) {
		if l.Unit = unit; l.Size == 0 {
			l.Size = s.budget().Size(images.Train.Patients())
		}
		err = s.writeLedger(l)
	}
	return images, &privacy.Plan{Budget: s.budget(), Clip: s.founding.Privacy.Clip, Size: l.Size}, err
}

// charges is the ledger, raised to what the chain shows. So no crash, restore or rollback refunds anything.
func (s *site) charges(ctx context.Context) (l ledger, c privacy.Charges, err error) {
	if l, err = s.readLedger(); err != nil {
		return l, c, err
	}
	head, entries, err := s.entries(ctx)
	sat, offered := head.Seats[s.self.Name]
	c = privacy.Charges{Rounds: max(l.Rounds, sat), Closed: l.Closed}
	for height := 1; height < len(entries) && err == nil && !c.Closed; height++ {
		if before, e := entries[height-1], entries[height]; slices.Contains(before.Offered, s.self.Name) && s.mayHaveClosed(before.Start, e.Start) {
			if c.Closed = l.Restored || slices.Contains(e.Roster, s.self.Name); !c.Closed {
				c.Closed, err = s.mayHaveContributed(uint64(height))
			}
		}
	}
	if l.Size > 0 || offered {
		c.Sizes = max(privacy.Sizes, timesKeyed(head, s.self.Name))
	}
	return l, c, err
}

// mayHaveContributed is false only if the store shows the site's offer for a height, and no contribution at it.
func (s *site) mayHaveContributed(height uint64) (bool, error) {
	sent, err := s.store.Disclosures()
	has := func(kind string, at uint64) bool {
		return slices.ContainsFunc(sent, func(d store.Disclosure) bool { return d.Kind == kind && d.Height == at })
	}
	return !has("offer", height-1) || has(contributionKind, height), err
}

// noteRestored keeps in the ledger what the store forgets once the site has caught up.
func (s *site) noteRestored() error {
	if !s.founding.Private() {
		return nil
	}
	l, err := s.readLedger()
	if err != nil || l.Restored {
		return err
	}
	l.Restored = true
	return s.writeLedger(l)
}

// mayHaveClosed reports whether a height was a closing round. A rollback past a height that could not
// be applied does not say, and then it counts as one if one could have followed that height.
func (s *site) mayHaveClosed(before, start *aggregate.Attested) bool {
	if start != nil {
		return start.Stage == aggregate.Scoring && !start.Resting()
	}
	if before == nil || before.Stage != aggregate.Training || before.Round+1 >= s.founding.Rounds {
		return true
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(before.Seats)), func(sat int) bool { return sat+1 >= s.budget().Rounds })
}

// timesKeyed is the most keys that a name can have had, each of which has told a size of its own.
func timesKeyed(head aggregate.Head, name string) int {
	keys := 1
	for _, m := range head.Motions {
		if (m.Kind == aggregate.Replace || m.Kind == aggregate.Add) && m.Member.Name == name {
			keys++
		}
	}
	return keys
}

// charged returns the ledger with one round's work paid for, or says that the budget cannot.
func (s *site) charged(ctx context.Context, work aggregate.Work) (ledger, error) {
	l, c, err := s.charges(ctx)
	switch {
	case err != nil:
		return l, err
	case work.Stage == aggregate.Training: // the stored head may have moved on, and charged this round already
		c.Rounds = max(l.Rounds, work.Seats[s.self.Name]) + 1
	case c.Closed:
		return l, errBudgetSpent
	default:
		c.Closed = true
	}
	if !s.budget().Allows(c) {
		return l, errBudgetSpent
	}
	l.Rounds, l.Closed = c.Rounds, c.Closed
	return l, nil
}

func (s *site) charge(ctx context.Context, work aggregate.Work) error {
	l, err := s.charged(ctx, work)
	if err != nil {
		return err
	}
	return s.writeLedger(l)
}

// closeOnce gives the closing scores that score makes, or made before for the same weights, as when that round was void.
// One write charges for them and keeps them, so a kill either costs nothing or loses nothing.
func (s *site) closeOnce(ctx context.Context, work aggregate.Work, score func() ([]aggregate.Scores, error)) ([]aggregate.Scores, error) {
	_, hash := aggregate.State{Weights: work.Weights}.Encode()
	if l, err := s.readLedger(); err != nil || l.ClosingOf == hex.EncodeToString(hash[:]) {
		return l.Closing, err
	}
	l, err := s.charged(ctx, work)
	if err != nil {
		return nil, err
	}
	if l.Closing, err = score(); err != nil {
		return nil, err
	}
	l.ClosingOf = hex.EncodeToString(hash[:])
	return l.Closing, s.writeLedger(l)
}

func (s *site) spending(ctx context.Context) (spending admin.Spending, err error) {
	if !s.founding.Private() {
		return spending, nil
	}
	l, c, err := s.charges(ctx)
	b := s.budget()
	return admin.Spending{Epsilon: new(b.Spent(c)), Budget: &admin.Budget{
		Epsilon: b.Epsilon, Delta: b.Delta, Unit: cmp.Or(s.founding.Privacy.Unit, l.Unit), Accepted: l.Accepted, Rounds: b.Rounds, RoundsCharged: c.Rounds,
	}}, err
}
