package report

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/internal/nn"
	"consilium/model/metrics"
	"consilium/model/report/internal/gpt"
	"consilium/model/report/textmetrics"
)

const (
	// MaxBeams is the widest search.
	MaxBeams = 16
	// atOnce is how many texts are in progress together, which bounds the memory of their keys and values.
	atOnce = 32
)

// A Draft is a machine's report on one image, for a radiologist to review.
type Draft struct {
	// Image is its index among the images given.
	Image int
	Text  string
	// Cut says that the text ran into Spec.Longest.
	Cut bool
	// Probabilities are the class head's.
	Probabilities []float32
	// A finished model gives its verdicts, to which the text keeps, and names the findings on which it has none.
	Findings    []Finding
	NotAssessed []string
}

// String is the text, with a mark if it was cut, and what was not assessed.
func (d Draft) String() string {
	if d.Cut {
		d.Text += " [cut short]"
	}
	if d.NotAssessed != nil {
		d.Text += " Not assessed: " + strings.Join(d.NotAssessed, ", ") + "."
	}
	return strings.TrimSpace(d.Text)
}

// A Search says how drafts are written.
type Search struct {
	// Beams is how many texts are kept in the running. Zero or one is greedy.
	Beams int
	// Start is a text that every draft goes on from. Such drafts are left as the decoder wrote them, to show what it recites.
	Start string
}

// Draft writes a report for each of some images, which are as model.Model.Predict takes them.
// An image's draft does not depend on the others.
func (m *Model) Draft(ctx context.Context, images *tensor.Dense, s Search) ([]Draft, error) {
	features, err := m.encoder.Images(images)
	if err != nil {
		return nil, err
	}
	return m.draft(ctx, features, s)
}

func (m *Model) draft(ctx context.Context, features [][]float32, s Search) (drafts []Draft, err error) {
	search := m.search(s.Beams)
	switch search.Start = m.tokenizer.Encode(s.Start); {
	case s.Beams < 0 || s.Beams > MaxBeams:
		return nil, fmt.Errorf("there are %d beams; choose from 1 to %d", s.Beams, MaxBeams)
	case len(search.Start) >= m.spec.Longest:
		return nil, fmt.Errorf("the text to go on from has %d tokens, and a report at most %d; shorten it", len(search.Start), m.spec.Longest)
	}
	probabilities, classes := m.classify(features), len(m.spec.Classes)
	for batch := range slices.Chunk(features, atOnce/search.Beams) {
		n, release := m.borrow()
		m.look(n, batch, nil)
		texts, err := n.decoder.Write(ctx, n.seenPrefixes(), search)
		if release(); err != nil {
			return nil, err
		}
		for _, tokens := range texts {
			i := len(drafts)
			d := Draft{Image: i, Text: withoutRepeats(m.tokenizer.Decode(tokens)), Cut: tokens[len(tokens)-1] != m.tokenizer.End(), Probabilities: row(probabilities, i, classes)}
			if m.Finished() && s.Start == "" {
				m.stick(&d, features[i])
			}
			drafts = append(drafts, d)
		}
	}
	return drafts, nil
}

// sentences ends each in a full stop, so that none runs into the next.
func sentences(text string) (all []string) {
	for sentence := range strings.SplitSeq(text+" ", ". ") {
		if sentence = strings.TrimSpace(sentence); sentence != "" {
			all = append(all, sentence+".")
		}
	}
	return all
}

// withoutRepeats drops any sentence that has come before, as a small decoder can fall into a loop.
func withoutRepeats(text string) string {
	var kept []string
	for sentence := range strings.SplitAfterSeq(strings.TrimSpace(text)+" ", ". ") {
		if !slices.Contains(kept, sentence) {
			kept = append(kept, sentence)
		}
	}
	return strings.TrimSpace(strings.Join(kept, ""))
}

func (m *Model) classify(features [][]float32) []float32 {
	n, release := m.borrow()
	defer release()
	var probabilities []float32
	for batch := range slices.Chunk(features, atOnce) {
		m.look(n, batch, nil)
		probabilities = append(probabilities, n.classLogits...)
	}
	for image := range slices.Chunk(probabilities, n.head.Out) {
		nn.Softmax(image, image)
	}
	return probabilities
}

// LogLikelihoods gives, for each text, the natural logarithm of the probability that the report on one image starts with it.
// The rank of a secret among decoys says how well the model has it by heart.
func (m *Model) LogLikelihoods(ctx context.Context, image *tensor.Dense, texts []string) (logs []float64, err error) {
	features, err := m.encoder.Images(image)
	if err != nil {
		return nil, err
	}
	if len(features) != 1 {
		return nil, fmt.Errorf("there are %d images; give one", len(features))
	}
	for part := range slices.Chunk(texts, atOnce) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		batch := make([]gpt.Text, len(part))
		for i, text := range part {
			if batch[i].Tokens = m.tokenizer.Encode(text); text == "" || len(batch[i].Tokens) > m.spec.Longest {
				return nil, fmt.Errorf("text %d has %d tokens; give from 1 to %d", len(logs)+i+1, len(batch[i].Tokens), m.spec.Longest)
			}
		}
		n, release := m.borrow()
		m.look(n, features, nil)
		prefix := n.seenPrefixes()[0]
		for i := range batch {
			batch[i].Prefix = prefix
		}
		for _, loss := range n.decoder.Losses(batch) {
			logs = append(logs, -loss)
		}
		release()
	}
	return logs, nil
}

// A Scoring says how a set is scored.
type Scoring struct {
	// Most is how many of the images that have a report get a draft. Zero is all, and a negative number none.
	Most int
	// Beams is as in Search.
	Beams int
	// Seed picks those images, and shuffles the drafts for the control.
	Seed uint64
}

// An Evaluation holds a model's scores on one set. The tallies are for summing with other sites'.
type Evaluation struct {
	// Predictions, Metrics and Tally are the class head's, on every image.
	Predictions metrics.Predictions
	Metrics     metrics.Metrics
	Tally       metrics.Tally
	Text        textmetrics.Tally
	// Drafts are those that Text scores, in the set's order.
	Drafts []Draft
}

// Evaluate scores the model on a set, against whole reports however long. An empty set gives zeros.
func (m *Model) Evaluate(ctx context.Context, set *data.Set, s Scoring) (e Evaluation, err error) {
	if err := m.Encode(ctx, set, nil); err != nil {
		return e, err
	}
	var chosen []int
	classes, probabilities := len(m.spec.Classes), m.classify(m.features[set])
	e.Predictions = metrics.Predictions{Classes: m.spec.Classes, Units: set.Units()}
	for i := range set.Len() {
		if set.Label(i) >= classes {
			return e, fmt.Errorf("the images have the classes %q, and the model %q; open the data with the model's settings", set.Classes(), m.spec.Classes)
		}
		e.Predictions.Outcomes = append(e.Predictions.Outcomes, metrics.NewOutcome(set.Label(i), probabilities[i*classes:][:classes]))
		if hasReport(set, i) {
			chosen = append(chosen, i)
		}
	}
	e.Metrics, e.Tally = metrics.Measure(e.Predictions.Outcomes, m.spec.Classes)
	if s.Most != 0 && s.Most < len(chosen) {
		rand.New(rand.NewPCG(s.Seed, 1)).Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		chosen = slices.Sorted(slices.Values(chosen[:max(s.Most, 0)]))
	}
	if e.Drafts, err = m.draft(ctx, pick(m.features[set], chosen), Search{Beams: s.Beams}); err != nil {
		return e, err
	}
	var texts, references []string
	for i, image := range chosen {
		e.Drafts[i].Image, texts, references = image, append(texts, e.Drafts[i].Text), append(references, set.Report(image))
	}
	e.Text, err = m.spec.Terms.Tally(texts, references, s.Seed)
	return e, err
}

func pick[T any](all []T, indices []int) (picked []T) {
	for _, i := range indices {
		picked = append(picked, all[i])
	}
	return picked
}
