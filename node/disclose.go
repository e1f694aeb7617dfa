package node

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model/floats"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// setHeldOut notes what the site's offers say of the held-out cases that it has now.
func (n *Node) setHeldOut() {
	if n.images.Train.Len()+n.images.Test.Len() == 0 { // a trainer's cases are unseen, and may change whenever it starts
		n.heldOut.Tag = n.home.SecretHash(n.opened, n.trainerStarts)
		return
	}
	validation, test := n.images.Validation, n.images.Test
	n.heldOut.Tag = n.home.SecretHash(n.images.Train.Fingerprint(), validation.Fingerprint(), test.Fingerprint())
	n.lacks[aggregate.OnValidation].Store(validation.Len() == 0)
	n.lacks[aggregate.OnTest].Store(test.Len() == 0)
}

// patients are those that the site holds now. Of a trainer's, the node knows only the training cases' number.
func (n *Node) patients() home.Patients {
	if trainer := n.trainer.Load(); trainer != nil {
		return home.Patients{Tag: sha256.Sum256(fmt.Append(nil, trainer.Health().Count)), ReadAs: "trainer"}
	}
	found, rules := cmp.Or(n.images.Found, n.images.All), n.home.Founding
	if found == nil { // a simulated site's share
		return home.Patients{}
	}
	return home.Patients{Tag: found.PatientsTag(), Count: found.Patients(), ReadAs: rules.Preprocess.Window + " " + rules.Data.Unit}
}

// declareEarlier notes how the site's patients stand to the exact sums of earlier studies.
func (n *Node) declareEarlier() error {
	earlier, published, err := n.site.EarlierSums(n.patients())
	if err == nil {
		n.heldOut.Earlier, n.heldOut.Published = earlier, published
	}
	return err
}

// tellHeldOut runs in the loop, before the machine may make an offer or a contribution.
func (n *Node) tellHeldOut() {
	if trainer := n.trainer.Load(); trainer != nil && trainer.Health().Starts != n.trainerStarts {
		n.trainerStarts = trainer.Health().Starts
		n.setHeldOut()
		_ = n.declareEarlier() // it read the same files when the learner was made
		n.machine.Mended()
	}
	n.heldOut.Lacks = [2]bool{n.lacks[0].Load(), n.lacks[1].Load()}
	n.heldOut.Apart, n.heldOut.Publishes = n.validates && n.holdsCases(), n.home.Settings.PublishSiteResults
	n.machine.SetHeldOut(n.heldOut)
}

// disclose returns what a site may put into the sum, of its scores of a model on one held-out set.
func (n *Node) disclose(e score.Evaluation, work aggregate.Work, set int, c task.Candidate) (score.Evaluation, error) {
	if n.home.Founding.Private() { // the budget has paid for other noise
		return e, nil
	}
	precision, most := work.Precisions[set], work.MostCases
	if set == aggregate.OnTest {
		most = math.MaxInt64
	}
	schema := tasks.For(n.home.Founding).Schema()
	lacks := schema.Cases(&e) == 0
	if n.lacks[set].Store(lacks); lacks || precision == aggregate.Withheld {
		return schema.Empty(), nil
	}
	digest := sha256.New()
	digest.Write(floats.Bytes(c.Weights))
	digest.Write(c.ModelFindings())
	e, err := n.home.FirstAnswer(fmt.Sprintf("%d-%x", set, digest.Sum(nil)), e, precision)
	if err != nil || precision == aggregate.Exact && schema.Cases(&e) <= most {
		return e, err
	}
	// A site that is too large for an exact sum adds noise of another draw, which no other sum can cancel.
	var apart int64
	if precision == aggregate.Exact {
		apart = most
	}
	draw := func(of ...any) *rand.Rand {
		seed := n.home.SecretHash(set, apart, of)
		if n.options.NoiseSeed != "" {
			seed = sha256.Sum256(fmt.Appendln(nil, n.options.NoiseSeed, set, apart, of))
		}
		return rand.New(rand.NewChaCha8(seed))
	}
	e = schema.Noised(e, draw, digest.Sum(nil))
	return schema.Thinned(e, most, draw("thinning", e.Tally.Counts)), nil
}
