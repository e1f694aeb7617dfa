package aggregate

// The sets of a site's cases.
const (
	OnValidation = iota
	OnTest
	OnTraining
)

// maxStepVoids is how often a closing step is tried before it is given up.
const maxStepVoids = 3

// A ClosingStep is one secure sum after the last round. It changes no weight. It either scores or fits.
type ClosingStep struct {
	// Sets gives the set of cases behind each of its Scores. If the first step scores, its first
	// scores are the last round's validation, and pass the gate and are ranked as any round's.
	Sets []int
	// A step that fits has one Scores: the number of cases as its one count, and Lanes sums. Derive
	// returns the findings so far with what those add, never empty, and the same bits on every CPU.
	// whole says that every member is in the sum.
	Lanes  int
	Derive func(findings []byte, sum Scores, whole bool) []byte
}

// step is what this height sums, besides a round's update.
func (m *Machine) step() ClosingStep {
	if m.head.Publishing {
		return ClosingStep{}
	}
	if m.head.Stage == Training || m.head.Step >= len(m.config.Closing) {
		return ClosingStep{Sets: []int{OnValidation}}
	}
	return m.config.Closing[m.head.Step]
}

func (m *Machine) fits() bool { return m.step().Derive != nil }

// ranks reports whether this height validates the newest state.
func (m *Machine) ranks() bool { return m.head.Step == 0 && !m.fits() }

// derive puts a fit's findings in the place of its sum, which no site keeps.
func (m *Machine) derive(after *Head, sum *Scores) {
	after.Findings = m.step().Derive(m.head.Findings, *sum, len(sum.Sites) == len(m.members))
	sum.Counts, sum.Sums, sum.Findings = nil, nil, after.Findings
}

// goToStep ends the closing if there is no such step.
func (m *Machine) goToStep(after *Head, step int) {
	if after.Step, after.Voids = step, 0; step >= len(m.config.Closing) {
		after.Stage, after.Step, after.Findings = Attesting, 0, nil
		after.Publishing, after.Publishers = false, nil
	}
}

// giveUpStep goes to the last step, since later fits would build on the one that is missing.
func (m *Machine) giveUpStep(after *Head) {
	voids := after.Voids
	if m.goToStep(after, max(after.Step+1, len(m.config.Closing)-1)); after.Stage == Attesting {
		after.Voids = voids
	}
}
