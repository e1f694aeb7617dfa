package aggregate

// plateauRounds without a better validation score make one cut of the learning rate.
const plateauRounds = 3

// A Plateau follows the validation score, for early stopping and for the learning rate.
type Plateau struct {
	Stale int `cbor:"10,keyasint,omitempty"` // rounds since it last rose
	Cuts  int `cbor:"11,keyasint,omitempty"`
	// High is the highest score up to the round Noted.
	High  float64 `cbor:"17,keyasint,omitempty"`
	Noted int     `cbor:"18,keyasint,omitempty"`
}

// Note takes in a round's score, once.
func (p *Plateau) Note(round int, score float64) {
	if round <= p.Noted {
		return
	}
	if p.Stale++; score > p.High || p.Noted == 0 {
		p.Stale, p.High = 0, score
	} else if p.Stale%plateauRounds == 0 {
		p.Cuts++
	}
	p.Noted = round
}

// Stops reports whether training should end early. A patience of zero never does.
func (p Plateau) Stops(patience int) bool { return patience > 0 && p.Stale >= patience }

// paired reports whether the best model is scored again beside the newest, since cohorts
// differ and their validation images with them. Under a budget no model is chosen by score.
func (c Config) paired() bool {
	return c.Participation > 0 && c.Participation < 1 && c.MaxParticipations == 0
}

// rank compares the state that a round started from with the best before it.
func (m *Machine) rank(head *Head, scores []Scores) {
	if head.Round == 0 {
		return
	}
	if len(scores[OnValidation].Sites) == 0 {
		if head.Noted == 0 && m.config.Trust.Floor == nil { // with nothing to choose by, the newest is best
			head.BestRound, head.BestState = head.Round, head.State
		}
		return
	}
	objective, best := m.config.Objective(scores[OnValidation]), head.BestObjective
	if m.config.paired() && head.BestRound > 0 {
		best = m.config.Objective(scores[len(scores)-1])
		head.High = best
	}
	if head.Note(head.Round, objective); !m.config.Plateau {
		head.Cuts = 0 // or a later change of schedule would make them all at once
	}
	if objective >= best && m.config.Trust.clearsFloor(scores[OnValidation]) {
		head.BestRound, head.BestState, head.BestObjective = head.Round, head.State, objective
	}
}

// eachStepped visits the weights that updates move. Statistics are averaged instead.
func (c Config) eachStepped(visit func(i int)) {
	offset := 0
	for _, t := range c.Tensors {
		for i := 0; i < t.Len && !t.Statistic && !t.Frozen; i++ {
			visit(offset + i)
		}
		offset += t.Len
	}
}

// withMomentum is FedAvgM (Hsu, Qi and Brown 2019). It changes next, and returns the new velocity.
func (m *Machine) withMomentum(next []float32) (velocity []float32) {
	if m.config.Momentum == 0 {
		return nil
	}
	velocity = make([]float32, len(next))
	copy(velocity, m.state.Velocity)
	beta, shared := float32(m.config.Momentum), m.state.Weights
	m.config.eachStepped(func(i int) {
		velocity[i] = float32(beta*velocity[i]) + (next[i] - shared[i])
		next[i] = shared[i] + velocity[i]
	})
	return velocity
}

// drift is the round's mean update less what this site sent.
func (m *Machine) drift(next []float32) []float32 {
	drift := make([]float32, len(next))
	m.config.eachStepped(func(i int) { drift[i] = next[i] - m.state.Weights[i] - m.sent[i] })
	return drift
}
