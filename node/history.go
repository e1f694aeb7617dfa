package node

import (
	"encoding/hex"

	"consilium/aggregate"
	"consilium/model"
	"consilium/xai"
)

// Round is one round of the history. Its scores are the federation's, of the
// state after it. They arrive a round later, and are null until then.
type Round struct {
	Round          int            `json:"round"`
	Roster         []string       `json:"roster"`
	StateHash      string         `json:"state_hash"`
	TrainLoss      float64        `json:"train_loss"`
	Validation     *model.Metrics `json:"validation"`
	DeletionAUC    *float64       `json:"deletion_auc"`
	DeletionAUCStd *float64       `json:"deletion_auc_std"`
	Faithfulness   *float64       `json:"faithfulness"`
}

// Report is what a site holds after a run.
type Report struct {
	History   []Round
	BestRound int // by validation macro-F1; zero if no round was scored
	// Test is the last model's metrics, summed over the sites of the scoring round, if there was one.
	Test *model.Metrics
	// These count from Open. UpdateBytes is this site's largest contribution.
	UpdateBytes              int
	BytesSent, BytesReceived int64
}

// Report must not be called while Run runs.
func (n *Node) Report() (Report, error) {
	progress, traffic := n.machine.Progress(), n.network.Traffic()
	r := Report{BestRound: progress.BestRound, UpdateBytes: n.updateBytes, BytesSent: traffic.Sent, BytesReceived: traffic.Received}
	for number := 1; number <= progress.Round; number++ {
		round, err := n.round(number)
		if err != nil {
			return r, err
		}
		r.History = append(r.History, round)
	}
	test, err := n.store.Scores(progress.Round, true)
	if test != nil {
		r.Test = new(model.Tally{Counts: test.Counts, Loss: test.Loss}.Metrics(n.charter.Classes))
	}
	return r, err
}

func (n *Node) round(number int) (Round, error) {
	stored, err := n.store.Round(number)
	if err != nil {
		return Round{}, err
	}
	r := Round{Round: number, Roster: stored.Roster, StateHash: hex.EncodeToString(stored.StateHash[:]), TrainLoss: stored.TrainLoss}
	scores, err := n.store.Scores(number, false)
	if scores == nil {
		return r, err
	}
	r.Validation = new(model.Tally{Counts: scores.Counts, Loss: scores.Loss}.Metrics(n.charter.Classes))
	if scores.Explanation.Count > 0 {
		summary := xai.Scores(scores.Explanation).Summary()
		r.DeletionAUC, r.DeletionAUCStd, r.Faithfulness = &summary.DeletionAUC, &summary.DeletionAUCStd, &summary.Faithfulness
	}
	return r, nil
}

// Model returns the checkpoint of a round: the best, or one of the last few.
func (n *Node) Model(round int) (*model.Model, error) {
	weights, err := n.weights(round)
	if err != nil {
		return nil, err
	}
	m, err := model.New(n.charter.Spec(), 0)
	if err != nil {
		return nil, err
	}
	return m, m.SetState(weights)
}

func (n *Node) weights(round int) ([]float32, error) {
	encoded, err := n.store.Checkpoint(round)
	if err != nil {
		return nil, err
	}
	state, err := aggregate.DecodeState(encoded)
	return state.Weights, err
}
