package query

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/agenda"
	"consilium/node/internal/home"
)

// Members are the consortium's as they are today, with no addresses.
func (q *Reader) Members(context.Context) ([]charter.Member, error) {
	_, rules, err := q.site.Today(q.site.Agenda())
	if err != nil {
		return nil, err
	}
	return rules.Members, nil
}

// Studies lists those that have begun, in order, and then the rest as they queue.
func (q *Reader) Studies(context.Context) (studies []admin.Study, err error) {
	a := q.site.Agenda() // once, as the next study may begin meanwhile
	head, rules, err := q.site.Today(a)
	if err != nil {
		return nil, err
	}
	begun := q.home.Begun(a)
	for i, c := range begun {
		study := describeStudy(c)
		if e, proposed := a.Entry(c.Hash()); proposed {
			q.tally(&study, e)
		} else { // by joining
			for _, m := range c.Members {
				study.Accepted = append(study.Accepted, m.Name)
			}
		}
		if study.State = admin.Done; i == len(begun)-1 && head.Stage != aggregate.Done && !head.Ended() {
			study.State = admin.Running
		}
		studies = append(studies, study)
	}
	ahead := studies[len(studies)-1]
	for _, e := range a.Entries {
		if a.HasBegun(e.Hash) {
			continue
		}
		study := describeStudy(e.Charter)
		q.tally(&study, e)
		switch study.State = admin.Proposed; {
		case !e.IsAmong(rules.Keyring()):
			study.State, study.Why = admin.Declined, "It lapsed when the members changed."
		case len(study.Declined) > 0:
			study.State, study.Why = admin.Declined, "Declined by "+strings.Join(study.Declined, ", ")+"."
			if slices.ContainsFunc(a.Entries, func(other agenda.Entry) bool { return other.Hash != e.Hash && charter.SameName(other.Name(), e.Name()) }) {
				study.Why += " Two proposals have this name."
			}
		case len(study.WaitingFor) > 0:
			study.Why, study.AwaitsThisSite = "Waiting for "+strings.Join(study.WaitingFor, ", ")+" to answer.", slices.Contains(study.WaitingFor, q.home.Self.Name)
		case ahead.State == admin.Done:
			study.Why, ahead = "All have accepted. It begins once a quorum of the nodes has heard so.", study
		default:
			study.Why, ahead = fmt.Sprintf("All have accepted. It begins when %s is done.", ahead.Name), study
		}
		studies = append(studies, study)
	}
	return studies, nil
}

func describeStudy(c *charter.Charter) admin.Study {
	study := admin.Study{
		Name: c.StudyName(), Kind: c.StudyKind(), Federation: hex.EncodeToString(new(c.Hash())[:]),
		Classes: append([]string{}, c.Classes...), Accepted: []string{}, Declined: []string{}, WaitingFor: []string{},
	}
	if c.Proposal != nil {
		study.Proposer, study.About = c.Proposal.By, c.Proposal.About
	}
	return study
}

func (q *Reader) tally(study *admin.Study, e agenda.Entry) {
	accepted, declined, awaited := e.Tally()
	study.Accepted, study.Declined, study.WaitingFor = append(study.Accepted, accepted...), append(study.Declined, declined...), append(study.WaitingFor, awaited...)
}

// Answer proposes, accepts or declines a study. The others hear of it when the node runs.
func (q *Reader) Answer(ctx context.Context, answer admin.Answer) (admin.Answered, error) {
	return q.AnswerWith(ctx, answer, func(*home.Home) error {
		return errors.New("the study's weights must come from a member, and this site's node is not running; start it with 'consilium run', and accept again")
	})
}

// AnswerWith is Answer for a site that can fetch a study's weights.
func (q *Reader) AnswerWith(ctx context.Context, answer admin.Answer, fetchWeights func(*home.Home) error) (answered admin.Answered, err error) {
	e, known := q.site.Agenda().Entry(answer.Study)
	switch {
	case answer.Proposal != "" && answer.Accept:
		e, err = agenda.Parse([]byte(answer.Proposal))
	case !known:
		err = errors.New("this site has not heard of that study; 'consilium study list' shows those that it has")
	}
	if err != nil {
		return answered, err
	}
	if answer.Accept {
		answered.Images, err = q.site.Accept(ctx, e, fetchWeights)
	} else {
		err = q.site.Decline(e)
	}
	if err != nil {
		return answered, err
	}
	studies, err := q.Studies(ctx)
	if i := slices.IndexFunc(studies, func(s admin.Study) bool { return s.Federation == hex.EncodeToString(e.Hash[:]) }); i >= 0 {
		answered.Study = studies[i]
	}
	if err == nil && answer.Accept {
		answered.Earlier, err = q.site.SpentOnPatientsOf(ctx, e.Charter)
	}
	return answered, err
}
