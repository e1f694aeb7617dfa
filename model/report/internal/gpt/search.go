package gpt

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/internal/kernel"
)

// A Search says how texts are written.
type Search struct {
	Most  int // tokens in a text
	Beams int // 1 is greedy
	// Start holds the first tokens of every text, and fewer than Most.
	Start []int32
	// Random, if set, draws each token by its probability. It takes one beam.
	Random *rand.Rand
	// With Guidance, the logits move that many times their distance away from those that follow the prefix Blank.
	Guidance float32
	Blank    []float32
}

// A cache holds a sequence's keys and values, by layer and head.
type cache []kernel.Past

// A draft is a text in progress.
type draft struct {
	prefix int
	tokens []int32
	logP   float64
	caches []cache // after its prefix, and under guidance after the blank one
	taken  bool    // a successor has its caches
}

// step runs the input, which has equally many rows for each cache, and returns the logits after each one's last.
func (d *Decoder) step(caches []cache) []float32 {
	x, each, width := d.x, len(d.x)/d.Width/len(caches), d.Width/d.Heads
	for layer := range d.blocks {
		x = d.blocks[layer].forward(d.engine, x, func(y, qkv []float32) {
			d.each(len(caches)*d.Heads, func(task int) {
				sequence, head := task/d.Heads, task%d.Heads
				for row := sequence * each; row < (sequence+1)*each; row++ {
					query := qkv[3*row*d.Width+head*width:]
					d.engine.Attend(d.row(y, row)[head*width:][:width], query, query[d.Width:], query[2*d.Width:], &caches[sequence][layer*d.Heads+head])
				}
			})
		})
	}
	d.top = d.top[:0]
	for i := range caches {
		d.top = append(d.top, d.row(x, (i+1)*each-1)...)
	}
	return d.logitsOf(d.final.forward(d.engine, &d.normed, d.top))
}

// Write returns a text for each prefix, which all have one length. A text ends in the end token unless it ran out of room.
// A beam that ends is not replaced, and of those that have ended the likeliest per token wins.
func (d *Decoder) Write(ctx context.Context, prefixes [][]float32, s Search) ([][]int32, error) {
	live, ended := make([]*draft, len(prefixes)), make([][]*draft, len(prefixes))
	for i := range live {
		live[i] = &draft{prefix: i, tokens: s.Start}
	}
	for len(live) > 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		options := make([][]option, len(prefixes))
		for i, logits := range d.advance(live, prefixes, s) {
			options[live[i].prefix] = append(options[live[i].prefix], d.options(live[i], logits, s)...)
		}
		live = live[:0]
		for prefix, all := range options {
			slices.SortStableFunc(all, func(a, b option) int { return cmp.Compare(b.logP, a.logP) })
			for _, o := range all[:min(len(all), s.Beams-len(ended[prefix]))] {
				next := &draft{prefix: prefix, tokens: append(slices.Clip(o.after.tokens), o.token), logP: o.logP}
				if o.token == d.end() || len(next.tokens) == s.Most {
					ended[prefix] = append(ended[prefix], next)
				} else {
					next.caches, live = o.after.handOn(), append(live, next)
				}
			}
		}
	}
	texts := make([][]int32, len(prefixes))
	for i, drafts := range ended {
		texts[i] = slices.MaxFunc(drafts, func(a, b *draft) int {
			return cmp.Compare(a.logP/float64(len(a.tokens)), b.logP/float64(len(b.tokens)))
		}).tokens
	}
	return texts, nil
}

// advance feeds each draft its last token, or at first its prefix and the start token, and returns its logits.
func (d *Decoder) advance(live []*draft, prefixes [][]float32, s Search) (logits [][]float32) {
	var caches []cache
	d.x = d.x[:0]
	for _, draft := range live {
		starts := [][]float32{prefixes[draft.prefix]}
		if s.Guidance != 0 {
			starts = append(starts, s.Blank)
		}
		for _, prefix := range starts {
			if n := len(draft.tokens); n > len(s.Start) {
				d.feed(len(prefix)/d.Width+n, nil, draft.tokens[n-1])
			} else {
				d.feed(0, prefix, append([]int32{d.end()}, s.Start...)...)
				draft.caches = append(draft.caches, make(cache, d.Layers*d.Heads))
			}
		}
		caches = append(caches, draft.caches...)
	}
	for both := range slices.Chunk(d.step(caches), len(caches)/len(live)*d.Vocabulary) {
		own, blank := both[:d.Vocabulary], both[d.Vocabulary:]
		if s.Guidance != 0 {
			guide(own, blank, s.Guidance)
		}
		logits = append(logits, own)
	}
	return logits
}

// plausible is how far a token's logit may lie below the best for guidance to choose it.
// With no such bound, guidance joins pieces that make no word.
const plausible = 2.3

// ruledOut is the logit of a token that is never chosen.
const ruledOut = -1e30

func guide(own, blank []float32, guidance float32) {
	least := slices.Max(own) - plausible
	for i, logit := range own {
		if own[i] = ruledOut; logit >= least {
			own[i] = logit + guidance*(logit-blank[i])
		}
	}
}

// handOn gives the caches to the first successor, and copies to any others.
func (d *draft) handOn() (caches []cache) {
	if !d.taken {
		d.taken = true
		return d.caches
	}
	for _, c := range d.caches {
		copied := make(cache, len(c))
		for i, past := range c {
			copied[i] = past.Clone()
		}
		caches = append(caches, copied)
	}
	return caches
}

// An option is a way for a draft to go on.
type option struct {
	after *draft
	token int32
	logP  float64 // of the whole text
}

// options are the likeliest, one for each beam, or the one that is drawn. They use up the logits.
func (d *Decoder) options(after *draft, logits []float32, s Search) (best []option) {
	if s.Random != nil {
		d.engine.Softmax(logits, 1)
		token := int32(0)
		for left := s.Random.Float64() - float64(logits[0]); left > 0 && token < d.end(); left -= float64(logits[token]) {
			token++
		}
		return []option{{after: after, token: token}}
	}
	least := float32(ruledOut)
	for token, logit := range logits {
		if logit <= least {
			continue
		}
		at := len(best)
		for at > 0 && best[at-1].logP < float64(logit) {
			at--
		}
		if best = slices.Insert(best, at, option{after, int32(token), float64(logit)}); len(best) >= s.Beams {
			best, least = best[:s.Beams], float32(best[s.Beams-1].logP)
		}
	}
	if best == nil { // weights that overflow
		return []option{{after, d.end(), math.Inf(-1)}}
	}
	logSum := d.engine.Softmax(logits, 1)
	for i := range best {
		best[i].logP += after.logP - logSum
	}
	return best
}
