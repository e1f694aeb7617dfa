package aggregate

import (
	"math"
	"slices"
)

// What the trust gate watches.
const (
	Objective    = "objective"
	Faithfulness = "faithfulness"
	// Incredible is the score of an alert about a sum that does not fit what the sites declared.
	Incredible = "summed scores"
)

// Warn is the gate's mildest action. The others are Pause and Rollback.
const Warn = "warn"

const (
	// A fall counts when it is this many deviations of its noise.
	deviations = 3
	// A change of more than largeChange says no more of the noise than that. Early rounds are taken to have such changes.
	largeChange    = 0.15
	volatilityKept = 0.75
	// A fall of collapse is acted on even if other sites scored it, or if cohorts differ and swing the model as they go.
	collapse = 0.3
	// Between unlike sites a sound model's threshold swings, and the objective with it by 0.4 in a round. It still
	// ranks the images as well, and the next round mends it. Only a ruined one also loses this much AUC.
	rankingLost = 0.1
	// maxRetries rollbacks to one round show a cause that does not go away, and the run pauses there.
	maxRetries = 3
)

// Trust is the rules of the gate, which is part of applying a round. Every product in it is
// rounded explicitly, so that all CPUs agree.
type Trust struct {
	// Read gives the same bits on every CPU. With none, there is no gate.
	Read                       func(Scores) (accuracy, faithfulness Estimate)
	OnAccuracy, OnFaithfulness string
	// Floor is the least faithfulness of a best checkpoint, if there is one.
	Floor *float64
}

// An Estimate is a score from a sum, and its variance over samples of that size.
type Estimate struct {
	Known           bool
	Value, Variance float64
	// AUC is that of the same images, or zero if it is not known.
	AUC float64
}

// An Alert is a fall of a score, in the state after a round.
type Alert struct {
	Round  int     `cbor:"1,keyasint"`
	Score  string  `cbor:"2,keyasint"`
	From   float64 `cbor:"3,keyasint"`
	To     float64 `cbor:"4,keyasint"`
	Action string  `cbor:"5,keyasint"`
}

// GateState is the gate's memory: the last state that it let pass, and the scores up to that.
type GateState struct {
	Round        int      `cbor:"1,keyasint"`
	State        Hash     `cbor:"2,keyasint"`
	Roster       Hash     `cbor:"3,keyasint"` // of the sites that scored it
	Accuracy     baseline `cbor:"4,keyasint"`
	Faithfulness baseline `cbor:"5,keyasint"`
	Retries      int      `cbor:"6,keyasint"`
	AUC          float64  `cbor:"8,keyasint"`
	Gap          float64  `cbor:"7,keyasint"` // by which it trailed the best model on the same sites
	// Still says that the next round to pass moved no weight, and so does not show that a retry has helped.
	Still bool `cbor:"9,keyasint,omitempty"`
}

type baseline struct {
	_ struct{} `cbor:",toarray"`
	// Volatility is a running mean of the squared change from round to round.
	Known                      bool
	Last, Variance, Volatility float64
	// Smoothed is a running mean of the score, and Peak its highest.
	Smoothed, Peak float64
}

func (b *baseline) restart(r Estimate) {
	if r.Known && b.Known {
		b.Last, b.Variance, b.Smoothed, b.Peak = r.Value, r.Variance, r.Value, r.Value
	}
}

// observe takes in an estimate. A sudden fall is one from before, which is the last estimate unless
// the best model was scored on the same images. A gradual one is from the peak.
func (b *baseline) observe(r Estimate, before float64) (from float64, sudden, gradual bool) {
	if !r.Known {
		return 0, false, false
	}
	if !b.Known {
		*b = baseline{Known: true, Last: r.Value, Variance: r.Variance, Volatility: largeChange * largeChange, Smoothed: r.Value, Peak: r.Value}
		return 0, false, false
	}
	margin := float64(deviations * math.Sqrt(r.Variance+b.Variance+b.Volatility))
	change := min(math.Abs(r.Value-before), largeChange)
	b.Volatility = float64(volatilityKept*b.Volatility) + float64((1-volatilityKept)*float64(change*change))
	b.Last, b.Variance, b.Smoothed = r.Value, r.Variance, float64((b.Smoothed+r.Value)/2)
	from, sudden = before, before-r.Value > margin
	if gradual = !sudden && b.Peak-r.Value > margin; gradual {
		from = b.Peak
	}
	if b.Peak = max(b.Peak, b.Smoothed); sudden || gradual { // so that one fall gives one alert
		b.Smoothed, b.Peak = r.Value, r.Value
	}
	return from, sudden, gradual
}

// gate assesses the state that a round started from. It returns the gravest action that is called for, and
// moves the watch on unless that is a rollback.
func (m *Machine) gate(head *Head, scores []Scores) (action string) {
	trust, watch := m.config.Trust, head.GateState
	if trust.Read == nil || head.Round == 0 || len(scores[OnValidation].Sites) == 0 {
		return ""
	}
	watch.Roster = labelledHash("consilium sites 2", encode(scores[OnValidation].Sites))
	accuracy, faithfulness := trust.Read(scores[OnValidation])
	before, onAccuracy := watch.Accuracy.Last, trust.OnAccuracy
	if accuracy.AUC > 0 && watch.AUC-accuracy.AUC < rankingLost {
		onAccuracy = Warn
	}
	watch.AUC = accuracy.AUC
	paired := m.config.paired() && head.BestRound > 0
	if paired {
		best, _ := trust.Read(scores[len(scores)-1])
		before, watch.Gap, watch.Accuracy.Peak = best.Value-watch.Gap, max(0, best.Value-accuracy.Value), 0
	}
	if head.Round <= watch.Round { // it has passed already, so any change lies in the images or the method
		watch.Accuracy.restart(accuracy)
		watch.Faithfulness.restart(faithfulness)
		head.GateState = watch
		return ""
	}
	if watch.Round, watch.State = head.Round, head.State; !watch.Still {
		watch.Retries = 0
	}
	watch.Still = false
	note := func(score string, b *baseline, r Estimate, before float64, steady bool, wanted string) {
		from, sudden, gradual := b.observe(r, before)
		// Going back one round mends no slow decay, and under a budget no second model could be given closing scores.
		if !sudden || !steady && from-r.Value < collapse || m.config.MaxParticipations > 0 && head.Stage == Closing {
			wanted = Warn
		}
		if sudden || gradual {
			head.Alerts = append(head.Alerts, Alert{head.Round, score, from, r.Value, wanted})
			if gravity := []string{"", Warn, Pause, Rollback}; slices.Index(gravity, wanted) > slices.Index(gravity, action) {
				action = wanted
			}
		}
	}
	sameSites := watch.Roster == head.GateState.Roster
	note(Objective, &watch.Accuracy, accuracy, before, sameSites && !paired, onAccuracy)
	note(Faithfulness, &watch.Faithfulness, faithfulness, watch.Faithfulness.Last, sameSites, trust.OnFaithfulness)
	if action != Rollback {
		head.GateState = watch
	}
	return action
}

// undo goes back to the last state that the gate let pass, once that has been supplied.
func (m *Machine) undo(step *Step) error {
	after := &step.After
	if m.supplied == nil {
		m.needs = new(after.GateState.State)
		return nil
	}
	state, err := DecodeState(m.supplied)
	if err != nil {
		return err
	}
	m.state = State{Round: state.Round, Weights: state.Weights}
	step.State, after.State = m.state.Encode()
	step.ClearResidual = true
	after.Round, after.Stage, after.Undone = state.Round, stageAfter(state.Round, m.config.Rounds), true
	after.GateState.State, after.GateState.Still = after.State, m.codec.StartsStill()
	after.GateState.Retries = (after.GateState.Retries + 1) % maxRetries
	after.Halted = after.GateState.Retries == 0
	return nil
}

// clearsFloor reports whether a state is faithful enough to be the best.
func (t Trust) clearsFloor(scores Scores) bool {
	if t.Floor == nil {
		return true
	}
	_, faithfulness := t.Read(scores)
	return faithfulness.Known && faithfulness.Value >= *t.Floor
}
