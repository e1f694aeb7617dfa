// Package admin is what an admin can ask of a site, and the local HTTP API that
// carries it to a running node.
package admin

import (
	"context"
	"io"
	"time"

	"consilium/model/census"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/node/charter"
)

// Site is one study of a running node, or of a stopped one's home. It is for calling, not
// for implementing: later releases add methods.
type Site interface {
	Status(context.Context) (Status, error)
	Peers(context.Context) ([]Peer, error)
	History(context.Context) ([]Round, error)
	Checkpoints(context.Context) ([]Checkpoint, error)
	Audit(context.Context) (Audit, error)
	Disclosure(context.Context) (Disclosure, error)
	Motions(context.Context) ([]Motion, error)
	ModelCard(context.Context) (ModelCard, error)
	// Evidence holds patients' images and file names.
	Evidence(context.Context) ([]Probed, error)
	// Explain maps an image file with the newest model.
	Explain(context.Context, io.Reader) (HeatMap, error)
	// Sign needs a running node.
	Sign(context.Context, Request) (Motion, error)
	// Members, Studies and Answer are the consortium's, and the same in each study.
	Members(context.Context) ([]charter.Member, error)
	Studies(context.Context) ([]Study, error)
	Answer(context.Context, Answer) (Answered, error)
	// Reload reads the site's images again. A running node trains on them from the next round.
	Reload(context.Context) (Images, error)
	// Export writes the model of a round: "best", "last" or a number. It takes force for one that failed its checks.
	Export(ctx context.Context, round string, force bool, w io.Writer) error
	// Invitation writes what a newcomer needs to join.
	Invitation(ctx context.Context, w io.Writer) error
	Backup(context.Context, io.Writer) error
	Close() error
}

// Status is where a site stands, and what it waits for.
type Status struct {
	Name       string `json:"name"`
	Study      string `json:"study"`
	Kind       string `json:"kind"`       // of the study
	Role       string `json:"role"`       // of the site in it
	Federation string `json:"federation"` // the charter's hash
	Running    bool   `json:"running"`
	Phase      string `json:"phase"`
	Round      int    `json:"round"` // rounds finished
	Rounds     int    `json:"rounds"`
	Height     uint64 `json:"height"`
	Done       bool   `json:"done"`
	Paused     bool   `json:"paused"`
	StateHash  string `json:"state_hash"`
	// ChangedSettings holds KEY=VALUE for each set motion that has passed, in order.
	ChangedSettings []string `json:"changed_settings"`
	// WaitingFor names the members that the phase waits for. Why says the same in a sentence.
	WaitingFor []string `json:"waiting_for"`
	Why        string   `json:"why"`
	// Problem is why the last round was void, or why this site sat it out.
	Problem string `json:"problem"`
	// Abstains says why this site's latest work failed, until some succeeds or the run is done.
	Abstains string `json:"abstains"`
	// Faults say why a running site cannot train. /healthz fails while there is one.
	Faults []Fault `json:"faults"`
	// Lapsed says which motions were waiting when another passed.
	Lapsed []string `json:"lapsed"`
	// Trainer is there while the node runs one.
	Trainer *external.Health `json:"trainer,omitempty"`
	// ChosenRound has the model that export writes by default: the best, or the last while none is.
	ChosenRound int `json:"chosen_round"`
	// Warnings are sentences on the run as a whole, the same at every site.
	Warnings []string `json:"warnings"`
	// Test is the chosen model's metrics, summed over the sites; null until the closing steps are over.
	Test *metrics.Result `json:"test"`
	// OwnTest is the same on this site's images alone, if it only validates or has published that.
	OwnTest *metrics.Result `json:"own_test"`
	// Census is null until a census has been summed.
	Census *census.Report `json:"census"`

	Spending
	// SamePatients is null unless other studies share patients with this one, and some study has a budget.
	SamePatients *Composed `json:"same_patients"`
	// Proposals names the studies that wait for this site's answer.
	Proposals []string `json:"proposals"`
	// Alerts are the trust gate's, the same at every site. Notices are this site's alone: how the model serves it badly.
	Alerts  []Alert  `json:"alerts"`
	Notices []string `json:"notices"`
	// DashboardURL holds the token. It is empty unless the node runs.
	DashboardURL string `json:"dashboard_url"`

	// Age is the time since the node's loop last turned, and TrainCount the size that the site declares. Only the dashboard reads them.
	Age        time.Duration `json:"-"`
	TrainCount int           `json:"-"`
	// LastScored spares the metrics a reading of the whole history. It is nil until validation scores can be read.
	LastScored *Round `json:"-"`

	// These count from the node's start.
	UpdateBytes   int              `json:"update_bytes"`
	BytesSent     int64            `json:"bytes_sent"`
	BytesReceived int64            `json:"bytes_received"`
	Dropped       map[string]int64 `json:"dropped"`
}

// Spending is a site's account of differential privacy. Both fields are null when that is off.
type Spending struct {
	Epsilon *float64 `json:"epsilon"` // spent so far
	Budget  *Budget  `json:"budget"`
}

// Budget is what a site's admin has accepted.
type Budget struct {
	Epsilon       float64   `json:"epsilon"`
	Delta         float64   `json:"delta"`
	Unit          string    `json:"unit"` // empty until the node has read its images
	Accepted      time.Time `json:"accepted"`
	Rounds        int       `json:"rounds"`
	RoundsCharged int       `json:"rounds_charged"`
}

// Peer is another member, or a newcomer that may connect.
type Peer struct {
	Name      string `json:"name"`
	ID        string `json:"id"`
	Connected bool   `json:"connected"` // directly, or through other members
	Direct    bool   `json:"direct"`
	Proxied   bool   `json:"proxied"` // the direct link goes through this site's proxy
	Overdue   bool   `json:"overdue"` // the direct link is open, but its last heartbeats have not come
	Round     int    `json:"round"`
	Newcomer  bool   `json:"newcomer"`
	// TrainCount is the size of its training set, as it declares it, and Weight what that counts for in the mean.
	TrainCount int      `json:"train_count"`
	Weight     int      `json:"weight"`
	Addresses  []string `json:"addresses"`
	Problem    string   `json:"problem"` // the likely reason that there is no direct link
}

// Round is one round of the history. Its scores are the federation's, of the
// state after it. They arrive a round later, and are null until then.
type Round struct {
	Round                int              `json:"round"`
	Roster               []string         `json:"roster"`
	StateHash            string           `json:"state_hash"`
	TrainLoss            float64          `json:"train_loss"`
	Validation           *metrics.Metrics `json:"validation"`
	DeletionAUC          *float64         `json:"deletion_auc"`
	DeletionAUCStd       *float64         `json:"deletion_auc_std"`
	Faithfulness         *float64         `json:"faithfulness"`
	FaithfulnessStd      *float64         `json:"faithfulness_std"`
	IncreaseInConfidence *float64         `json:"increase_in_confidence"`
	BlankMaps            int              `json:"blank_maps"`
	// Alerts includes those of an earlier round with this number, which was undone.
	Alerts []Alert `json:"alerts"`
}

// Alert is a fall of one of the federation's validation scores by more than its noise.
type Alert struct {
	Round  int     `json:"round"`
	Score  string  `json:"score"` // macro-F1, the mean that external.best names, or faithfulness
	From   float64 `json:"from"`
	To     float64 `json:"to"`
	Action string  `json:"action"` // warn, pause or rollback
	Text   string  `json:"text"`
}

// ModelCard is what a report needs besides the status and the history.
type ModelCard struct {
	Classes    []string          `json:"classes"`
	Members    []string          `json:"members"`
	Settings   map[string]string `json:"settings"`
	BestRound  int               `json:"best_round"`
	ROC        []metrics.Curve   `json:"roc"` // of the chosen model's test scores
	Attendance []Attendance      `json:"attendance"`
	Limits     string            `json:"limits,omitempty"` // of this kind of model
	// FailedChecks say why the chosen model is exported only by force.
	FailedChecks []string `json:"failed_checks"`
	// Explains says that Site.Explain takes an image.
	Explains bool `json:"explains"`
	Provenance
}

// Attendance is how many rounds a site trained in, of those for which it was a member.
type Attendance struct {
	Name    string `json:"name"`
	Trained int    `json:"trained"`
	Rounds  int    `json:"rounds"`
}

// Trainers counts the sites that have trained in some round.
func (c ModelCard) Trainers() (count int) {
	for _, site := range c.Attendance {
		count += min(1, site.Trained)
	}
	return count
}

// Probed is one of a site's validation images, with its heat maps by round.
type Probed struct {
	Name    string    `json:"name"`
	Label   string    `json:"label"`
	Picture []byte    `json:"picture"` // a PNG
	Maps    []HeatMap `json:"maps"`
}

// HeatMap is what one round's model made of an image.
type HeatMap struct {
	Round        int     `json:"round"`
	Undone       bool    `json:"undone"` // by the trust gate
	Class        string  `json:"class"`
	Probability  float64 `json:"probability"`
	Faithfulness float64 `json:"faithfulness"`
	Blank        bool    `json:"blank"`
	Unfamiliar   bool    `json:"unfamiliar,omitempty"` // an upload that is unlike the images that the model learned from
	Overlay      []byte  `json:"overlay"`              // a PNG
	Draft        string  `json:"draft,omitempty"`      // of a report, by a model that writes them
}

// Checkpoint is a model that the site holds.
type Checkpoint struct {
	Round     int              `json:"round"`
	StateHash string           `json:"state_hash"`
	Best      bool             `json:"best"`
	Test      *metrics.Metrics `json:"test"` // summed in a closing step, if it was
}

// Audit is the result of a check that passed.
type Audit struct {
	OK          bool     `json:"ok"`
	Federation  string   `json:"federation"`
	Records     int      `json:"records"`
	Rounds      int      `json:"rounds"`
	Checkpoints int      `json:"checkpoints"`
	StateHash   string   `json:"state_hash"`
	Motions     []Motion `json:"motions"` // those that passed
}

// Disclosure is what has left a site that depends on its data.
type Disclosure struct {
	Name    string `json:"name"`
	Privacy bool   `json:"privacy"` // differential privacy
	Spending
	Sent []Sent `json:"sent"`
	// Unlisted counts the contributions that the records name and Sent lacks, as the store was lost since.
	Unlisted int `json:"unlisted"`
}

// Sent is one message that left a site.
type Sent struct {
	Time    time.Time `json:"time"`
	Round   int       `json:"round"` // the round in progress; the closing steps have the last one's number
	Kind    string    `json:"kind"`  // offer, contribution or statement
	Bytes   int       `json:"bytes"`
	To      []string  `json:"to"`
	Hash    string    `json:"hash"`
	SumWith []string  `json:"summed_with"` // of a contribution: the roster that it was counted in, if it was
}

// Request is an admin's command to sign a motion.
type Request struct {
	Kind    string `json:"kind"` // add, remove, replace, pause, resume, rollback, extend, set or begin
	Name    string `json:"name"`
	Card    []byte `json:"card"`
	Number  int    `json:"number"`
	Pause   bool   `json:"pause"`
	Setting string `json:"setting"`
}

// Motion is a motion and its signatures.
type Motion struct {
	Motion     string   `json:"motion"`  // in the words of the command that signs it
	Command    string   `json:"command"` // as a shell takes it, with CARD for a newcomer's card
	Signers    []string `json:"signers"`
	Needed     int      `json:"needed,omitempty"`
	SignedHere bool     `json:"signed_here"`
	Passed     bool     `json:"passed"`
}

// Images is what a site found when it read its data. It names the site's files, so it stays at the site.
type Images struct {
	// ByTrainer says that a trainer reads the data, and tells only Train.
	ByTrainer  bool           `json:"by_trainer,omitempty"`
	Train      int            `json:"train_count"`
	Validation int            `json:"validation_count"`
	Test       int            `json:"test_count"`
	Skipped    []data.Skipped `json:"skipped"`
	Warnings   []string       `json:"warnings"`
	Running    bool           `json:"running"`
}
